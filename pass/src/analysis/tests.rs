//! The analyses on small regions, written as IR.

use super::alias::Accessed;
use super::call_graph::Scope;
use super::obstacles::Sight;
use super::order;
use super::origins::{Origin, Origins};
use super::points_to::{Access, Object, PointsTo};
use crate::frontend::source::Source;
use crate::llvm::{Module, Structure, Value};

const DECLARATIONS: &str = "
    declare void @__kmpc_fork_call(ptr, i32, ptr, ...)
    declare void @unknown(ptr)
    declare ptr @malloc(i64)
    declare i32 @rand()
    declare i32 @omp_get_thread_num()
";

/// A module whose region is `@region`.
struct Example {
    module: Module,
    root: Value,
    origins: Origins,
}

impl Example {
    fn new(ir: &str) -> Self {
        let module = Module::parse(format!("{DECLARATIONS}{ir}").as_bytes()).unwrap();
        let root = module.function("region").unwrap();
        Self { origins: Origins::find(&module, root, &module, root), module, root }
    }

    fn analyse(&self, callable: &[&str]) -> PointsTo {
        let callable: Vec<Value> = callable.iter().map(|name| self.module.function(name).unwrap()).collect();
        PointsTo::analyse(&self.module, self.root, &callable, &Default::default(), &self.origins)
    }

    fn named(&self, name: &str) -> Value {
        let mut all = self.module.defined_functions().into_iter().flat_map(Value::instructions);
        all.find(|instruction| instruction.name() == name).unwrap()
    }

    /// The write through the pointer of this name.
    fn write<'a>(&self, memory: &'a PointsTo, pointer: &str) -> &'a Access {
        memory.accesses.iter().find(|access| access.writes && access.pointer.name() == pointer).unwrap()
    }

    fn may_alias(&self, memory: &PointsTo, one: &str, other: &str) -> bool {
        Accessed::by(memory, [self.write(memory, one)]).may_alias(self.write(memory, other))
    }
}

const POINTERS: &str = "
    @counter = internal global i32 0
    @escaped = internal global i32 0
    @exported = global i32 0

    define void @main() {
        %first = alloca ptr
        %second = alloca ptr
        %lent = alloca i32
        call void @unknown(ptr @escaped)
        call void @unknown(ptr %lent)
        call void (ptr, i32, ptr, ...) @__kmpc_fork_call(ptr null, i32 3, ptr @region, ptr %first, ptr %second, ptr %lent)
        ret void
    }

    define internal void @region(ptr %thread, ptr %bound, ptr %first, ptr %second, ptr %lent) {
        %a = load ptr, ptr %first
        %b = load ptr, ptr %second
        %a.again = load ptr, ptr %first
        %own = call ptr @malloc(i64 4)
        store i32 1, ptr %a
        store i32 1, ptr %b
        store i32 1, ptr %a.again
        store i32 1, ptr %own
        store i32 1, ptr %lent
        store i32 1, ptr @counter
        store i32 1, ptr @escaped
        store i32 1, ptr @exported
        ret void
    }
";

#[test]
fn a_variable_is_confined_until_its_address_is_handed_on() {
    let example = Example::new(POINTERS);
    let global = |name| example.origins.of(example.module.global(name).unwrap());
    let arguments = example.root.parameters().into_iter().skip(2).map(|each| example.origins.of(each));
    assert_eq!(
        ["counter", "escaped", "exported"].map(global),
        [Origin::Confined, Origin::Named, Origin::Named]
    );
    assert_eq!(Vec::from_iter(arguments), [Origin::Confined, Origin::Confined, Origin::Named]);
}

#[test]
fn only_a_proof_keeps_two_accesses_apart() {
    let example = Example::new(POINTERS);
    let memory = example.analyse(&[]);
    for other in ["b", "lent", "escaped", "exported"] {
        assert!(example.may_alias(&memory, "a", other) && example.may_alias(&memory, other, "a"), "{other}");
    }
    for (one, other) in [("a", "counter"), ("a", "own"), ("escaped", "exported"), ("lent", "escaped")] {
        assert!(!example.may_alias(&memory, one, other), "{one} and {other}");
    }
}

#[test]
fn only_the_same_path_must_alias() {
    let example = Example::new(POINTERS);
    let memory = example.analyse(&[]);
    let through_a = Accessed::by(&memory, [example.write(&memory, "a")]);
    let must_alias = |other| through_a.must_alias(example.write(&memory, other), |_| true).is_some();
    assert_eq!(["a.again", "b", "escaped"].map(must_alias), [true, false, false]);
}

#[test]
fn a_pointer_whose_history_is_lost_may_be_anything() {
    let example = Example::new(
        "define void @region(ptr %thread, ptr %bound, ptr %halves) {
            %exposed = alloca i32
            %hidden = alloca i32
            %never.set = alloca ptr
            %number = ptrtoint ptr %exposed to i64
            %half = load i32, ptr %halves
            %handle = zext i32 %half to i64
            %made = inttoptr i64 %handle to ptr
            %lost = load ptr, ptr %never.set
            store i32 1, ptr %made
            store i32 1, ptr %lost
            store i32 1, ptr %hidden
            ret void
        }",
    );
    let memory = example.analyse(&[]);
    let wanted = [Object::Unknown, Object::Stack(example.named("exposed"))];
    for pointer in ["made", "lost"] {
        assert!(memory.objects_of(example.write(&memory, pointer)).eq(wanted), "{pointer}");
    }
}

#[test]
fn without_a_budget_everything_may_alias() {
    let example = Example::new(POINTERS);
    let memory =
        PointsTo::within(0, &example.module, example.root, &[], &Default::default(), &example.origins);
    assert!(memory.is_exhausted && memory.is_shared(example.write(&memory, "own")));
    assert!(example.may_alias(&memory, "a", "counter"));
}

const CALLBACKS: &str = "
    @table = global [4 x ptr] [ptr @same_type, ptr @odd_type, ptr @needs_host, ptr @asks_team]

    define void @same_type(ptr %same) {
        store i32 1, ptr %same
        ret void
    }
    define void @odd_type(i32 %number, ptr %odd) {
        store i32 1, ptr %odd
        ret void
    }
    define void @needs_host(ptr %unused) {
        call i32 @rand()
        ret void
    }
    define void @asks_team(ptr %unused) {
        call i32 @rand()
        call i32 @omp_get_thread_num()
        ret void
    }
    define void @region(ptr %thread, ptr %bound, ptr %data) {
    entry:
        %callback = load ptr, ptr @table
        br label %loop
    loop:
        %i = phi i32 [0, %entry], [%next, %loop]
        %next = add nsw i32 %i, 1
        call void %callback(ptr %data)
        %goes.on = icmp slt i32 %next, 5
        br i1 %goes.on, label %loop, label %end
    end:
        %last = load i32, ptr %data
        ret void
    }
";

#[test]
fn a_call_through_a_pointer_also_reaches_functions_of_a_type_that_no_call_has() {
    let example = Example::new(CALLBACKS);
    let memory = example.analyse(&["same_type", "odd_type"]);
    let data = Object::Variable(example.root.parameters()[2]);
    let reached = memory.all_effects(example.root.instructions()).accesses;
    for parameter in ["same", "odd"] {
        let write = example.write(&memory, parameter);
        assert!(reached.iter().any(|&access| std::ptr::eq(access, write)), "{parameter}");
        assert!(memory.objects_of(write).eq([data]), "{parameter}");
    }
}

#[test]
fn a_function_that_is_left_out_still_counts_if_it_sees_the_team() {
    let source = Source::new(Example::new(CALLBACKS).module);
    let mut scope = Scope::new(&source, Vec::new(), Sight::WholeProgram);
    let reached = scope
        .reach(source.module.function("region").unwrap(), super::call_graph::Guess::Synchronising)
        .ok()
        .unwrap();
    assert_eq!(Vec::from_iter(reached.callable.iter().map(|function| function.name())), ["same_type"]);
    assert!(reached.unseen.thread_use.sees_team);
}

#[test]
fn what_follows_a_callees_access_includes_the_loop_around_its_call() {
    let example = Example::new(CALLBACKS);
    let memory = example.analyse(&["same_type"]);
    let after = order::after(&memory, example.root, &[example.write(&memory, "same").instruction], |_| false);
    assert_eq!(
        ["callback", "next", "last"].map(|name| after.contains(&example.named(name))),
        [false, true, true]
    );
}

#[test]
fn llvm_finds_loops_and_their_counters() {
    let example = Example::new(CALLBACKS);
    let (structure, counter) = (Structure::of(example.root), example.named("i"));
    assert!(structure.loop_around(counter.block()) == Some(counter.block()));
    assert!(structure.loop_around(example.named("last").block()).is_none());
    assert!(structure.recurrence(counter).is_some_and(|recurrence| recurrence.next == example.named("next")));
    assert_eq!(structure.trip_count(counter.block()), Some(5));
}

#[test]
fn a_private_object_is_published_with_all_that_it_points_to() {
    let example = Example::new(
        "define void @region(ptr %thread, ptr %bound, ptr %slot) {
            %outer = alloca ptr
            %inner = alloca i32
            %kept = alloca i32
            store ptr %inner, ptr %outer
            store ptr %outer, ptr %slot
            store i32 1, ptr %kept
            ret void
        }",
    );
    let memory = example.analyse(&[]);
    let published = memory.published(&Vec::from_iter(&memory.accesses), &[]);
    let is_published = |name| published.contains(&Object::Stack(example.named(name)));
    assert_eq!(["outer", "inner", "kept"].map(is_published), [true, true, false]);
}
