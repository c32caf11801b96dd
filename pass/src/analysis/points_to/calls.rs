//! The rules for calls: into the region's own functions, OpenMP and libraries.

use omr_abi::update::{Operator, UpdateKind};
use omr_libcalls::Call;
use omr_libcalls::files::{self, Subject};

use super::rules::{Gatherer, Node, POINTER, RawAccess, Rule, THROWN};
use super::{Extent, Manner, Object};
use crate::analysis::access::{self, Size, Touch};
use crate::analysis::external::{External, is_indirect, is_vouched, starts_argument_list};
use crate::analysis::formatting::Formatting;
use crate::llvm::{Kind, Value};
use crate::openmp::{self, Construct};

impl Gatherer<'_> {
    pub(super) fn enter(&mut self, call: Value, callee: Value, arguments: &[Value], skipped: usize) {
        if callee.is_function() && !callee.is_declaration() {
            let callees = &mut self.all.callees;
            callees.by_call.entry(call).or_default().push(callees.groups.len());
            callees.groups.push(vec![callee]);
            for (parameter, &argument) in callee.parameters().into_iter().skip(skipped).zip(arguments) {
                let parameter = self.node(parameter);
                self.flow(parameter, argument, Extent::START);
            }
            for &argument in arguments.iter().skip(callee.parameters().len().saturating_sub(skipped)) {
                let rest = self.variable_arguments(callee);
                self.flow_private(rest, argument);
            }
        }
    }

    pub(super) fn call(&mut self, call: Value) {
        let targets =
            if is_indirect(call) { self.call_through_pointer(call) } else { Vec::from_iter(call.callee()) };
        let arguments = call.arguments();
        if call.target().is_some_and(Value::is_inline_assembly) {
            let to = self.node(call);
            arguments.iter().for_each(|&argument| self.flow(to, argument, Extent::ANY));
        }
        for target in targets {
            // A pointer may lead to a library function that takes fewer, such as the stand-in for a pure virtual one.
            let taken =
                if target.value_type().is_variadic() { usize::MAX } else { target.parameters().len() };
            let arguments =
                &arguments[..if is_indirect(call) { taken.min(arguments.len()) } else { arguments.len() }];
            match *self.externals.entry(target).or_insert_with(|| External::of(target)) {
                None => {
                    self.enter(call, target, arguments, 0);
                    let (to, from) = (self.node(call), self.result(target));
                    self.all.rules.push(Rule::Flow { to, from, shift: Extent::START });
                }
                Some(External::Intrinsic) if starts_argument_list(call) => {
                    self.argument_list(call, arguments)
                }
                Some(External::Intrinsic) if call.ty().is_pointer() => {
                    let to = self.node(call);
                    arguments.iter().for_each(|&argument| self.flow(to, argument, Extent::ANY));
                }
                Some(External::Own) if call.callee_name() != omr_abi::symbols::UPDATE => {}
                Some(External::Own) => {
                    let kind = UpdateKind(arguments[2].integer().unwrap_or(0) as u16);
                    let size = Size::Fixed(kind.bytes() as u64);
                    let carried = (kind.operator() == Operator::Store).then(|| self.node(arguments[1]));
                    self.access(
                        call,
                        Touch { pointer: arguments[0], size, writes: true },
                        Manner::Update,
                        carried,
                    );
                }
                Some(External::OpenMp(construct)) => self.construct(call, construct, arguments),
                Some(External::Library(kind)) => {
                    self.library(call, kind, &target.name(), arguments);
                    Formatting::of(call, target)
                        .into_iter()
                        .for_each(|formatting| self.formatted(call, formatting));
                }
                Some(External::Foreign) if let Some(writes) = files::written_by_zlib(&target.name()) => {
                    self.served(call, writes, &target.name(), arguments)
                }
                Some(External::Foreign) => {
                    self.opaque(call, u32::MAX, true, Size::Unknown, arguments);
                    if is_vouched(target) {
                        self.vouched(call, arguments);
                    }
                }
                // The rest is only on paths that end the program.
                Some(_) => {}
            }
        }
    }

    /// A `va_list` also stands for the areas that it points to, which hold the arguments.
    fn argument_list(&mut self, call: Value, arguments: &[Value]) {
        let (rest, list) =
            (self.variable_arguments(call.function()), self.shifted(arguments[0], Extent::ANY));
        self.all.rules.push(Rule::Is { to: rest, object: Object::Unknown, at: Extent::ANY });
        self.all.rules.extend([rest, list].map(|value| Rule::Store { value, pointer: list, size: POINTER }));
        if let Some(&original) = arguments.get(1) {
            self.copy(arguments[0], original, Size::Unknown);
        }
    }

    fn construct(&mut self, call: Value, construct: Construct, arguments: &[Value]) {
        match construct {
            Construct::Fork => self.enter(
                call,
                arguments[openmp::FORK_FUNCTION],
                &arguments[openmp::FORK_FUNCTION + 1..],
                openmp::THREAD_PARAMETERS,
            ),
            Construct::Reduce => {
                self.enter(call, arguments[openmp::REDUCE_FUNCTION], &[arguments[openmp::REDUCE_LIST]; 2], 0)
            }
            // The function that copies a task's private variables, for each part of a `taskloop`.
            Construct::RunTask if call.callee_name() == "__kmpc_taskloop" => {
                self.enter(call, arguments[10], &[arguments[2]; 2], 0)
            }
            // Deferred code takes a mutex later, when it must still be there.
            Construct::Critical if call.metadata(openmp::MUTEX).is_some() => {
                let touch =
                    Touch { pointer: arguments[openmp::CRITICAL_LOCK], size: Size::Fixed(1), writes: false };
                self.access(call, touch, Manner::Plain, None);
            }
            Construct::NewTask => {
                self.is(call, Object::Heap(call, 0), Extent::START);
                let (shared, task) = (self.temporary(), self.node(call));
                self.all.rules.extend([
                    Rule::Is { to: shared, object: Object::Heap(call, 1), at: Extent::START },
                    Rule::Store { value: shared, pointer: task, size: POINTER },
                ]);
                self.enter(call, arguments[5], &[call], 1);
                // The runtime calls one of these, through a pointer in the task.
                for &destructor in self
                    .callable
                    .iter()
                    .filter(|function| function.name().starts_with(".omp_task_destructor"))
                {
                    self.enter(call, destructor, &[call], 1);
                }
            }
            _ => {}
        }
    }

    fn library(&mut self, call: Value, kind: Call, name: &str, arguments: &[Value]) {
        let free = |gatherer: &mut Self| {
            gatherer.access(
                call,
                Touch { pointer: arguments[0], size: Size::Unknown, writes: true },
                Manner::Free,
                None,
            )
        };
        if name.ends_with("scanf") {
            self.scanned(arguments);
        }
        if let ("__cxa_throw", &[exception, _, destructor]) = (name, arguments) {
            self.flow(THROWN, exception, Extent::ANY);
            self.enter(call, destructor, &[exception], 0);
        }
        match kind {
            Call::Stateless { writes } | Call::Owning { writes }
                if self.container(call, name, writes, arguments) => {}
            Call::Allocate => self.is(call, Object::Heap(call, 0), Extent::START),
            Call::Reallocate if !arguments.is_empty() => {
                self.is(call, Object::Heap(call, 0), Extent::START);
                self.copy(call, arguments[0], Size::Unknown);
                free(self);
            }
            Call::Free if !arguments.is_empty() => free(self),
            // `direct_accesses` has its write.
            Call::Stateless { .. } if access::measured_argument(name).is_some() && !arguments.is_empty() => {
                let to = self.node(call);
                self.flow(to, arguments[0], Extent::START);
                self.opaque(call, 0, false, Size::Unknown, &arguments[1..]);
            }
            Call::Stateless { writes } => {
                self.opaque(call, writes, false, access::library_size(name), arguments);
                let cursor = match name {
                    "strsep" => arguments.first(),
                    "strtok_r" => arguments.get(2),
                    _ => None,
                };
                cursor.into_iter().for_each(|&cursor| self.write_behind(call, cursor));
            }
            Call::Owning { writes } => {
                let handle = files::subject(name).and_then(Subject::handle).unwrap_or(arguments.len());
                self.opaque(call, writes, true, Size::Unknown, &arguments[..handle.min(arguments.len())]);
                if name.contains("getdelim") || name == "getline" {
                    self.write_behind(call, arguments[0]);
                }
            }
            Call::Served { writes } => self.served(call, writes, name, arguments),
            Call::Print { file } => {
                let text: Vec<Value> = arguments
                    .iter()
                    .enumerate()
                    .filter(|(index, _)| *index != file as usize)
                    .map(|(_, &argument)| argument)
                    .collect();
                self.opaque(call, 0, false, Size::Unknown, &text);
            }
            Call::Comparing { comparison, sorts } if arguments.len() > comparison as usize => {
                self.opaque(call, 0, false, Size::Unknown, &arguments[usize::from(sorts)..]);
                if sorts {
                    // It moves the elements about, and makes no new pointer.
                    let touch = Touch { pointer: arguments[0], size: Size::Unknown, writes: true };
                    let moved = self.copy(arguments[0], arguments[0], Size::Unknown);
                    self.access(call, touch, Manner::Plain, Some(moved));
                }
                let (comparison, types) = (arguments[comparison as usize], access::comparison_types(call));
                if !comparison.is_function() && types.iter().any(|&each| self.unseen.may_have_type(each)) {
                    self.call_without_copy(call);
                }
                let by_type = self
                    .callable
                    .iter()
                    .copied()
                    .filter(|target| types.contains(&target.value_type().without_variadic()));
                for target in if comparison.is_function() { vec![comparison] } else { by_type.collect() } {
                    self.enter(call, target, &[], 0);
                    for parameter in target.parameters() {
                        let parameter = self.node(parameter);
                        arguments
                            .iter()
                            .filter(|argument| argument.ty().is_pointer())
                            .for_each(|&argument| self.flow(parameter, argument, Extent::ANY));
                    }
                }
            }
            _ => self.opaque(call, 0, false, Size::Unknown, arguments),
        }
    }

    /// What such a call stores is plain data, or the host's name for a time zone.
    fn served(&mut self, call: Value, written: u32, name: &str, arguments: &[Value]) {
        let (handle, to) = (files::subject(name).and_then(Subject::handle), self.node(call));
        let is_data =
            |&(index, argument): &(usize, Value)| argument.ty().is_pointer() && Some(index) != handle;
        let measured = access::measured_argument(name);
        for (index, pointer) in arguments.iter().copied().enumerate().filter(is_data) {
            let writes = written >> index.min(31) & 1 != 0;
            if writes && call.ty().is_pointer() {
                self.flow(to, pointer, Extent::START);
            }
            // `direct_accesses` has that write.
            if measured.is_none_or(|(buffer, _)| buffer != index) {
                let size = if writes { access::library_size(name) } else { Size::Unknown };
                self.access(call, Touch { pointer, size, writes }, Manner::Plain, None);
            }
        }
        if written == 0 && call.ty().is_pointer() {
            self.is(call, Object::Library(call), Extent::ANY);
        }
    }

    /// The call changes the text that `*cursor` points to.
    fn write_behind(&mut self, call: Value, cursor: Value) {
        let (text, pointer) = (self.temporary(), self.node(cursor));
        self.all.rules.push(Rule::Load { to: text, pointer, size: POINTER });
        self.write_through(call, cursor, text);
    }

    /// The call changes `targets`, which it finds by way of the argument.
    pub(super) fn write_through(&mut self, call: Value, argument: Value, targets: Node) {
        let touch = Touch { pointer: argument, size: Size::Unknown, writes: true };
        self.all.accesses.push(RawAccess {
            instruction: call,
            touch,
            manner: Manner::Plain,
            pointer: targets,
            carried: None,
        });
    }

    /// A library may return or store any pointer that it is given or finds, or, if it `owns`, one of its own.
    fn opaque(&mut self, call: Value, written: u32, owns: bool, size: Size, arguments: &[Value]) {
        let pointers: Vec<(usize, Value)> = arguments
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, argument)| argument.ty().is_pointer() && !argument.is_function())
            .collect();
        let (given, stored) = (self.temporary(), self.temporary());
        let links_nodes = call.callee_name().contains("_List_node");
        let made = Object::Library(call);
        if call.callee_name().ends_with("getenv") {
            // `putenv` makes the program's own memory part of the environment.
            self.all.rules.push(Rule::Is { to: given, object: Object::Unknown, at: Extent::ANY });
        } else if owns && !links_nodes || pointers.is_empty() {
            self.all.rules.push(Rule::Is { to: given, object: made, at: Extent::ANY });
        }
        pointers.iter().for_each(|&(_, pointer)| self.flow(given, pointer, Extent::ANY));
        // Strings, streams and exceptions copy what they are given, and keep no pointer to it.
        if owns && !links_nodes {
            self.all.rules.push(Rule::Is { to: stored, object: made, at: Extent::ANY });
        } else {
            self.all.rules.extend([
                Rule::Flow { to: stored, from: given, shift: Extent::ANY },
                Rule::Load { to: stored, pointer: given, size: POINTER },
            ]);
        }
        if call.ty().is_pointer() || matches!(call.ty().kind(), Kind::Struct(_)) {
            // Inserting into a stream returns the stream.
            let is_insertion = owns
                && written == 1
                && ["_ZNSo", "_ZSt"].iter().any(|prefix| call.callee_name().starts_with(prefix));
            let from = if is_insertion { self.node(arguments[0]) } else { given };
            let to = self.node(call);
            self.all.rules.push(Rule::Flow { to, from, shift: Extent::START });
            let searches_text = !owns && written == 0 && !call.callee_name().starts_with("_Z");
            if !is_insertion && !searches_text {
                let found = self.temporary();
                self.all.rules.extend([
                    Rule::Load { to: found, pointer: given, size: POINTER },
                    Rule::Flow { to, from: found, shift: Extent::ANY },
                ]);
            }
        }
        for (index, pointer) in pointers {
            let writes = written >> index.min(31) & 1 != 0 || call.returns_through(index);
            let name = call.callee_name();
            let is_text = (name.contains("printf") && !owns)
                || (index == 0 && name.starts_with("st") && name != "strsep");
            let stores_pointers = writes && size.fixed().is_none() && !is_text;
            if stores_pointers {
                let pointer = self.node(pointer);
                // A short string points into itself.
                self.all.rules.extend([stored, pointer].map(|value| Rule::Store {
                    value,
                    pointer,
                    size: Size::Unknown,
                }));
            }
            self.access(
                call,
                Touch { pointer, size, writes },
                Manner::Plain,
                stores_pointers.then_some(stored),
            );
        }
    }
}
