//! What each pointer may point to, and so what each instruction may read or write.
//!
//! **Model.** This is Andersen's analysis over the whole mapper, with byte offsets and without contexts. Memory that a
//! task makes is *private*, and named by the instruction that makes it. All else is *shared*, and named by the path that
//! leads to it from the region's variables. Two paths may be the same memory; [`super::alias`] says when they cannot be.
//!
//! **Invariant.** If an access may touch shared memory, its places hold a shared object. If it may touch a private
//! object, its places hold that object, or else the object's address was stored in shared memory or given to code that
//! is not known. [`PointsTo::published`] finds those.
//!
//! **Why it holds.** Where an address is lost, the result is [`Object::Unknown`] and every private object whose address
//! was ever made a number. That is so for a pointer made from an integer, and for any pointer that no rule gives a
//! target. A call through a pointer is linked to every copy that the runtime would let it reach, and code without a
//! copy may hand back whatever its arguments lead to. If the solver uses up
//! its budget, all pointers but the plainest are unknown, and [`PointsTo::is_exhausted`] says so.

mod calls;
mod containers;
mod formatted;
mod indirect;
mod rules;
mod signatures;
mod solve;
mod vouched;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::signatures::Signatures;
use super::access::{Size, advances_state};
use super::origins::{Origin, Origins};
use super::unseen::Unseen;
use crate::llvm::{Module, Opcode, Value};
use crate::openmp::Construct;
use crate::queries::display_name;

/// A range of byte offsets, ends included.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extent {
    pub first: i64,
    pub last: i64,
}

impl Extent {
    const ANY: Self = Self { first: i64::MIN, last: i64::MAX };
    const START: Self = Self { first: 0, last: 0 };

    fn plus(self, other: Self) -> Self {
        let sum = || {
            Some(Self {
                first: self.first.checked_add(other.first)?,
                last: self.last.checked_add(other.last)?,
            })
        };
        sum().filter(|_| self != Self::ANY && other != Self::ANY).unwrap_or(Self::ANY)
    }

    /// The bytes that an access of this size covers from here.
    fn covering(self, size: Size) -> Self {
        let last = size.fixed().and_then(|bytes| self.last.checked_add((bytes as i64).max(1) - 1));
        Self { first: self.first, last: last.unwrap_or(i64::MAX) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

pub type ObjectId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    /// By its `alloca`.
    Stack(Value),
    /// By the call that allocates it. An explicit task is two objects.
    Heap(Value, u8),
    /// Memory that a library owns, by the call that gives it out.
    Library(Value),
    /// Thread numbers, and the copies of partial results.
    Runtime,
    /// A task's stand-ins for `std::cout`, `cerr` and `clog`, and all that they point to.
    Stream,
    /// A global, or what an argument of the region points to.
    Variable(Value),
    /// What a pointer in shared memory points to.
    Pointee(ObjectId, Extent),
    /// Any shared memory.
    Unknown,
    /// Tells a null pointer from one that was lost. Only the solver sees it.
    Null,
}

impl Object {
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Variable(_) | Self::Pointee(..) | Self::Unknown)
    }

    pub fn is_private(self) -> bool {
        !self.is_shared()
    }

    fn is_constant(self) -> bool {
        matches!(self, Self::Variable(variable) if variable.is_constant_variable())
    }

    fn is_pointer_variable(self) -> bool {
        matches!(self, Self::Stack(variable) if variable.allocated_type().is_pointer())
    }

    pub fn is_library(self) -> bool {
        matches!(self, Self::Library(_))
    }

    pub fn is_heap(self) -> bool {
        matches!(self, Self::Heap(..))
    }

    pub fn is_stream(self) -> bool {
        self == Self::Stream
    }

    /// The instruction that makes a private object.
    pub fn maker(self) -> Option<Value> {
        if let Self::Stack(maker) | Self::Heap(maker, _) | Self::Library(maker) = self {
            Some(maker)
        } else {
            None
        }
    }
}

/// Part of an object.
pub type Place = (ObjectId, Extent);

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// A call of `__omr_update`.
    Update,
    Free,
}

pub struct Access {
    pub instruction: Value,
    pub pointer: Value,
    pub size: Size,
    pub writes: bool,
    pub manner: Manner,
    pub places: Vec<Place>,
    /// What the pointers that it reads or writes may point to.
    pub carried: Vec<ObjectId>,
    /// No rule explains its pointer, so `places` has all that may have been disguised.
    pub is_lost: bool,
}

impl Access {
    pub fn may_read(&self) -> bool {
        let is_opaque = !self.instruction.is(Opcode::LLVMStore) && matches!(self.size, Size::Unknown);
        !self.writes
            || self.instruction.is_atomic()
            || advances_state(&self.instruction.callee_name())
            || is_opaque && self.manner != Manner::Free
    }
}

/// The functions that calls may run. Calls through pointers of one signature share a group.
#[derive(Default)]
struct Callees {
    groups: Vec<Vec<Value>>,
    by_call: FxHashMap<Value, Vec<usize>>,
    /// The calls that may also run code of which the mapper has no copy.
    without_copy: FxHashSet<Value>,
}

impl Callees {
    fn entered_from(&self, root: Value) -> FxHashSet<Value> {
        let (mut waiting, mut entered, mut seen_groups) =
            (vec![root], FxHashSet::default(), FxHashSet::default());
        while let Some(function) = waiting.pop() {
            for call in if entered.insert(function) { function.instructions() } else { Vec::new() } {
                let groups =
                    self.by_call.get(&call).into_iter().flatten().filter(|&&group| seen_groups.insert(group));
                waiting.extend(groups.flat_map(|&group| &self.groups[group]));
            }
        }
        entered
    }
}

pub struct PointsTo {
    /// The solver gave up, so nothing is known of private memory either.
    pub is_exhausted: bool,
    pub accesses: Vec<Access>,
    objects: Vec<Object>,
    origins: Vec<Origin>,
    /// By object: what the pointers in it may point to.
    contents: Vec<Vec<ObjectId>>,
    values: FxHashMap<Value, Vec<Place>>,
    by_instruction: FxHashMap<Value, Vec<usize>>,
    callees: Callees,
}

/// Instructions, and all that they may call.
pub struct Effects<'a> {
    pub instructions: Vec<Value>,
    pub accesses: Vec<&'a Access>,
}

impl PointsTo {
    pub fn analyse(
        module: &Module,
        root: Value,
        callable: &[Value],
        unseen: &Unseen,
        origins: &Origins,
    ) -> Self {
        Self::within(solve::BUDGET, module, root, callable, unseen, origins)
    }

    /// `budget` is in the solver's steps for each rule.
    pub fn within(
        budget: usize,
        module: &Module,
        root: Value,
        callable: &[Value],
        unseen: &Unseen,
        origins: &Origins,
    ) -> Self {
        solve::solve(rules::gather(module, root, callable, unseen), root, origins, budget)
    }

    /// Of a shared object.
    pub fn origin(&self, id: ObjectId) -> Origin {
        self.origins[id]
    }

    /// The object at the start of the path to this one.
    pub fn variable_before(&self, id: ObjectId) -> ObjectId {
        if let Object::Pointee(parent, _) = self.object(id) { self.variable_before(parent) } else { id }
    }

    /// The private objects that other code can reach, once these accesses have stored their addresses in shared memory,
    /// and it was given these values.
    pub fn published(&self, accesses: &[&Access], given: &[Value]) -> FxHashSet<Object> {
        let stored =
            accesses.iter().filter(|access| self.writes_shared(access)).flat_map(|access| &access.carried);
        let given = given.iter().filter_map(|value| self.values.get(value)).flatten().map(|(id, _)| id);
        let (mut waiting, mut found) = (Vec::from_iter(stored.chain(given).copied()), FxHashSet::default());
        while let Some(id) = waiting.pop() {
            if self.object(id).maker().is_some() && found.insert(self.object(id)) {
                waiting.extend(&self.contents[id]);
            }
        }
        found
    }

    /// Whether a call may run code without a copy, whose accesses are not listed.
    pub fn may_run_unseen(&self, call: Value) -> bool {
        self.callees.without_copy.contains(&call)
    }

    /// The private objects that unseen code may read and write during `part` of `whole`. It may have kept an address
    /// that any of its calls was given, or find one in shared memory.
    pub fn lent(&self, whole: &Effects<'_>, part: &Effects<'_>) -> FxHashSet<Object> {
        if !part.instructions.iter().any(|&call| self.may_run_unseen(call)) {
            return FxHashSet::default();
        }
        let calls = whole.instructions.iter().filter(|&&call| self.may_run_unseen(call));
        self.published(&whole.accesses, &Vec::from_iter(calls.flat_map(|call| call.arguments())))
    }

    /// Whether any object that `is_holder` accepts may hold a pointer to a wanted one.
    pub fn may_hold(&self, is_holder: impl Fn(Object) -> bool, is_wanted: impl Fn(Object) -> bool) -> bool {
        let holders = self.objects.iter().zip(&self.contents).filter(|&(&object, _)| is_holder(object));
        holders.flat_map(|(_, held)| held).any(|&id| is_wanted(self.object(id)))
    }

    /// The calls that may lead to any of these instructions, directly or not.
    pub fn calls_leading_to(&self, instructions: &[Value]) -> FxHashSet<Value> {
        let mut groups_of = FxHashMap::<Value, Vec<usize>>::default();
        for (group, functions) in self.callees.groups.iter().enumerate() {
            functions.iter().for_each(|&function| groups_of.entry(function).or_default().push(group));
        }
        let mut calls_of = vec![Vec::new(); self.callees.groups.len()];
        for (&call, groups) in &self.callees.by_call {
            groups.iter().for_each(|&group| calls_of[group].push(call));
        }
        let (mut waiting, mut found) = (instructions.to_vec(), FxHashSet::default());
        while let Some(instruction) = waiting.pop() {
            for group in groups_of.remove(&instruction.function()).unwrap_or_default() {
                waiting.extend(
                    std::mem::take(&mut calls_of[group]).into_iter().filter(|&call| found.insert(call)),
                );
            }
        }
        found
    }

    pub fn object(&self, id: ObjectId) -> Object {
        self.objects[id]
    }

    pub fn targets(&self, value: Value) -> impl Iterator<Item = Object> {
        self.values.get(&value).into_iter().flatten().map(|&(id, _)| self.object(id))
    }

    /// Whether a pointer has a known place in each of its targets.
    pub fn has_one_offset(&self, pointer: Value) -> bool {
        self.values.get(&pointer).into_iter().flatten().all(|(_, at)| at.first == at.last)
    }

    pub fn objects_of(&self, access: &Access) -> impl Iterator<Item = Object> {
        access.places.iter().map(|&(id, _)| self.object(id))
    }

    pub fn accesses_of(&self, instruction: Value) -> impl Iterator<Item = &Access> {
        self.by_instruction.get(&instruction).into_iter().flatten().map(|&index| &self.accesses[index])
    }

    /// Those that can change: constants are left out.
    pub fn shared_places(&self, access: &Access) -> impl Iterator<Item = Place> {
        access
            .places
            .iter()
            .copied()
            .filter(move |&(id, _)| self.object(id).is_shared() && !self.object(id).is_constant())
    }

    pub fn is_shared(&self, access: &Access) -> bool {
        self.shared_places(access).next().is_some()
    }

    /// Whether it goes to the task's own copy of a thread-local variable, which other tasks reach only through pointers.
    pub fn is_thread_local(&self, access: &Access) -> bool {
        let is_own = |(id, _): Place| matches!(self.object(id), Object::Variable(variable) if variable.is_thread_local());
        self.is_shared(access) && self.shared_places(access).all(is_own)
    }

    pub fn writes_shared(&self, access: &Access) -> bool {
        access.writes && self.is_shared(access)
    }

    pub fn is_from_global(&self, id: ObjectId) -> bool {
        matches!(self.object(self.variable_before(id)), Object::Variable(variable) if variable.is_variable())
    }

    /// Whether it may lead to more than one allocation.
    pub fn is_scattered(&self, access: &Access) -> bool {
        fn is_single(memory: &PointsTo, id: ObjectId) -> bool {
            match memory.object(id) {
                Object::Pointee(parent, pointer) => {
                    pointer.last.checked_sub(pointer.first) == Some(7) && is_single(memory, parent)
                }
                object => object != Object::Unknown,
            }
        }
        !matches!(access.places[..], [(id, _)] if is_single(self, id))
    }

    /// Whether it may store a pointer to such an object in shared memory.
    pub fn leaks(&self, access: &Access, is_wanted: impl Fn(Object) -> bool) -> bool {
        self.writes_shared(access) && access.carried.iter().any(|&id| is_wanted(self.object(id)))
    }

    /// Whether two places have one name. For private objects, which have no other, a no is a proof.
    pub fn overlap(&self, a: Place, b: Place) -> bool {
        a.1.overlaps(b.1)
            && match (self.object(a.0), self.object(b.0)) {
                (Object::Pointee(a, in_a), Object::Pointee(b, in_b)) => self.overlap((a, in_a), (b, in_b)),
                (Object::Unknown, _) => false,
                _ => a.0 == b.0,
            }
    }

    pub fn must_conflict(&self, a: &Access, b: &Access) -> Option<ObjectId> {
        let mut shared = self.shared_places(a).filter(|_| a.writes || b.writes);
        shared.find(|&place| b.places.iter().any(|&other| self.overlap(place, other))).map(|(id, _)| id)
    }

    /// The variable that leads to an object, quoted.
    pub fn name(&self, id: ObjectId) -> String {
        match self.object(id) {
            Object::Pointee(parent, _) => self.name(parent),
            Object::Variable(variable) | Object::Stack(variable) if !variable.name().is_empty() => {
                format!("`{}`", display_name(variable))
            }
            _ => "a variable".into(),
        }
    }

    /// The shared variable that an access goes through, quoted.
    pub fn name_of(&self, access: &Access) -> String {
        let mut named = self.shared_places(access).filter(|&(id, _)| self.object(id) != Object::Unknown);
        named.next().map_or_else(|| "a variable".into(), |(id, _)| self.name(id))
    }

    /// The variable behind a pointer, unquoted.
    pub fn pointer_name(&self, pointer: Value) -> Option<String> {
        let &(id, _) = self.values.get(&pointer)?.iter().find(|(id, _)| self.object(*id).is_shared())?;
        Some(self.name(id).strip_prefix('`')?.strip_suffix('`')?.to_owned())
    }

    /// `enters` says which calls to follow.
    pub fn effects(&self, instructions: Vec<Value>, enters: impl Fn(Value) -> bool) -> Effects<'_> {
        let (mut instructions, mut visited) = (instructions, 0);
        let (mut seen_groups, mut seen) = (FxHashSet::default(), FxHashSet::default());
        while let Some(&instruction) = instructions.get(visited) {
            visited += 1;
            // A reduction's function runs on the host.
            let groups = self
                .callees
                .by_call
                .get(&instruction)
                .filter(|_| enters(instruction) && Construct::of(instruction) != Some(Construct::Reduce));
            for &group in groups.into_iter().flatten().filter(|&&group| seen_groups.insert(group)) {
                let new = self.callees.groups[group].iter().filter(|&&callee| seen.insert(callee));
                instructions.extend(new.flat_map(|callee| callee.instructions()));
            }
        }
        Effects {
            accesses: instructions.iter().flat_map(|&instruction| self.accesses_of(instruction)).collect(),
            instructions,
        }
    }

    /// Of a task, which leaves the deferred calls to the host.
    pub fn effects_without(
        &self,
        instructions: Vec<Value>,
        deferred: impl IntoIterator<Item = Value>,
    ) -> Effects<'_> {
        let deferred: FxHashSet<Value> = deferred.into_iter().collect();
        self.effects(instructions, |call| !deferred.contains(&call))
    }

    pub fn must_overlap(&self, a: &Access, b: &Access) -> bool {
        a.places.iter().any(|&place| b.places.iter().any(|&other| self.overlap(place, other)))
    }

    pub fn all_effects(&self, instructions: Vec<Value>) -> Effects<'_> {
        self.effects(instructions, |_| true)
    }
}
