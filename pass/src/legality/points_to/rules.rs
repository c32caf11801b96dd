//! Turns instructions into rules about how pointers flow. A 64-bit integer may be a pointer in disguise.

use std::collections::HashMap;

use omr_format::library::Call;
use omr_format::log::Stream;
use omr_format::update::UpdateKind;

use super::{Extent, Manner, Object};
use crate::legality::access::{self, Size, Touch, direct_accesses};
use crate::legality::external::{External, is_indirect};
use crate::llvm::{Kind, Module, Opcode, Type, Value};
use crate::openmp::{self, Construct};

/// Stands for a set of pointers.
pub type Node = usize;

/// A longer copy mixes the fields of what it copies.
const LONGEST_EXACT_COPY: u64 = 256;
const POINTER: Size = Size::Fixed(8);

pub enum Rule {
    Is { to: Node, object: Object, at: Extent },
    Flow { to: Node, from: Node, shift: Extent },
    Load { to: Node, pointer: Node, size: Size },
    Store { value: Node, pointer: Node, size: Size },
}

pub struct RawAccess {
    pub instruction: Value,
    pub touch: Touch,
    pub manner: Manner,
    pub pointer: Node,
    pub carried: Option<Node>,
}

#[derive(Default)]
pub struct Rules {
    pub rules: Vec<Rule>,
    pub node_count: usize,
    pub nodes: HashMap<Value, Node>,
    pub accesses: Vec<RawAccess>,
    pub callees: HashMap<Value, Vec<Value>>,
    results: HashMap<Value, Node>,
}

struct Gatherer<'a> {
    module: &'a Module,
    callable: &'a [Value],
    externals: HashMap<Value, Option<External>>,
    all: Rules,
}

fn may_hold_pointer(ty: Type) -> bool {
    match ty.kind() {
        Kind::Pointer | Kind::Integer(64..) => true,
        Kind::Struct(fields) => fields.into_iter().any(may_hold_pointer),
        Kind::Array(element, _) => may_hold_pointer(element),
        _ => false,
    }
}

pub fn gather(module: &Module, root: Value, callable: &[Value]) -> Rules {
    let mut gatherer = Gatherer { module, callable, externals: HashMap::new(), all: Rules::default() };
    for (index, parameter) in
        root.parameters().into_iter().enumerate().filter(|(_, parameter)| parameter.ty().is_pointer())
    {
        let object =
            if index < openmp::THREAD_PARAMETERS { Object::Runtime } else { Object::Variable(parameter) };
        gatherer.is(parameter, object, Extent::START);
    }
    module
        .defined_functions()
        .into_iter()
        .flat_map(Value::instructions)
        .for_each(|instruction| gatherer.instruction(instruction));
    gatherer.all
}

impl Gatherer<'_> {
    fn temporary(&mut self) -> Node {
        self.all.node_count += 1;
        self.all.node_count - 1
    }

    fn node(&mut self, value: Value) -> Node {
        if let Some(&node) = self.all.nodes.get(&value) {
            return node;
        }
        let node = self.temporary();
        self.all.nodes.insert(value, node);
        if value.is_variable() {
            let is_stream = Stream::ALL.iter().any(|stream| stream.object_name() == Some(&value.name()));
            self.is(value, if is_stream { Object::Runtime } else { Object::Variable(value) }, Extent::START);
        } else if value.is_constant() && !value.is_global() {
            self.computation(value);
        }
        node
    }

    fn result(&mut self, function: Value) -> Node {
        let fresh = self.temporary();
        *self.all.results.entry(function).or_insert(fresh)
    }

    fn is(&mut self, value: Value, object: Object, at: Extent) {
        let to = self.node(value);
        self.all.rules.push(Rule::Is { to, object, at });
    }

    fn flow(&mut self, to: Node, from: Value, shift: Extent) {
        if may_hold_pointer(from.ty()) {
            let from = self.node(from);
            self.all.rules.push(Rule::Flow { to, from, shift });
        }
    }

    fn shifted(&mut self, pointer: Value, shift: Extent) -> Node {
        let node = self.temporary();
        self.flow(node, pointer, shift);
        node
    }

    /// Returns the node of what is copied.
    fn copy(&mut self, to: Value, from: Value, size: Size) -> Node {
        let offsets = size
            .fixed()
            .filter(|&bytes| bytes <= LONGEST_EXACT_COPY)
            .map(|bytes| (0..bytes as i64).step_by(8));
        let shifts = offsets.map_or_else(
            || vec![Extent::ANY],
            |offsets| offsets.map(|at| Extent { first: at, last: at }).collect(),
        );
        let copied = self.temporary();
        for shift in shifts {
            let (word, source, target) =
                (self.temporary(), self.shifted(from, shift), self.shifted(to, shift));
            self.all.rules.extend([
                Rule::Load { to: word, pointer: source, size: POINTER },
                Rule::Store { value: word, pointer: target, size: POINTER },
                Rule::Flow { to: copied, from: word, shift: Extent::START },
            ]);
        }
        copied
    }

    fn access(&mut self, instruction: Value, touch: Touch, manner: Manner, carried: Option<Node>) {
        let pointer = self.node(touch.pointer);
        self.all.accesses.push(RawAccess { instruction, touch, manner, pointer, carried });
    }

    fn instruction(&mut self, instruction: Value) {
        let touches = direct_accesses(self.module, instruction);
        let carried = match (instruction.opcode(), touches.as_slice()) {
            (
                Some(
                    Opcode::LLVMLoad | Opcode::LLVMStore | Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg,
                ),
                &[touch],
            ) => self.load_or_store(instruction, touch),
            (_, &[to, from]) if to.writes && !from.writes => {
                Some(self.copy(to.pointer, from.pointer, to.size))
            }
            _ => None,
        };
        touches.into_iter().for_each(|touch| self.access(instruction, touch, Manner::Plain, carried));
        match instruction.opcode() {
            Some(Opcode::LLVMAlloca) => self.is(instruction, Object::Stack(instruction), Extent::START),
            Some(Opcode::LLVMLandingPad) => self.is(instruction, Object::Library(instruction), Extent::ANY),
            Some(Opcode::LLVMLoad | Opcode::LLVMStore) => {}
            Some(Opcode::LLVMRet) => {
                let result = self.result(instruction.function());
                instruction.operands().into_iter().for_each(|value| self.flow(result, value, Extent::START));
            }
            _ if instruction.is_call() => self.call(instruction),
            _ => self.computation(instruction),
        }
    }

    fn load_or_store(&mut self, instruction: Value, touch: Touch) -> Option<Node> {
        let (pointer, size) = (self.node(touch.pointer), touch.size);
        let loaded = may_hold_pointer(instruction.ty()).then(|| self.node(instruction));
        self.all.rules.extend(loaded.map(|to| Rule::Load { to, pointer, size }));
        let stored = if instruction.is(Opcode::LLVMStore) {
            Some(instruction.operand(0))
        } else {
            instruction.operands().pop().filter(|_| touch.writes)
        };
        let stored = stored.filter(|stored| may_hold_pointer(stored.ty())).map(|stored| self.node(stored));
        self.all.rules.extend(stored.map(|value| Rule::Store { value, pointer, size }));
        stored.or(loaded)
    }

    /// Of an instruction or a constant.
    fn computation(&mut self, value: Value) {
        if !may_hold_pointer(value.ty()) {
            return;
        }
        let to = self.node(value);
        match value.opcode() {
            Some(Opcode::LLVMGetElementPtr) => {
                let (offset, steps) = value.steps(self.module);
                let step = |length: u64, scale: i64| Extent {
                    first: 0,
                    last: (length as i64 - 1).saturating_mul(scale),
                };
                let shifts = steps
                    .iter()
                    .map(|each| each.length.map_or(Extent::ANY, |length| step(length, each.scale)));
                self.flow(
                    to,
                    value.operand(0),
                    shifts.fold(Extent { first: offset, last: offset }, Extent::plus),
                );
            }
            // The distance between two pointers points nowhere.
            Some(Opcode::LLVMSub) if value.operand(1).is(Opcode::LLVMPtrToInt) => {}
            Some(Opcode::LLVMAdd | Opcode::LLVMSub | Opcode::LLVMAnd | Opcode::LLVMOr | Opcode::LLVMXor) => {
                value.operands().into_iter().for_each(|operand| self.flow(to, operand, Extent::ANY));
            }
            Some(
                Opcode::LLVMMul
                | Opcode::LLVMShl
                | Opcode::LLVMLShr
                | Opcode::LLVMAShr
                | Opcode::LLVMSDiv
                | Opcode::LLVMUDiv
                | Opcode::LLVMSRem
                | Opcode::LLVMURem,
            ) => {}
            opcode => {
                // A pointer made by arithmetic that is not followed, or from an argument passed as a number.
                let is_made_up =
                    opcode == Some(Opcode::LLVMIntToPtr) && !is_from_pointer(value.operand(0), 4);
                if is_made_up {
                    self.is(value, Object::Unknown, Extent::ANY);
                }
                value.operands().into_iter().for_each(|operand| self.flow(to, operand, Extent::START));
            }
        }
    }

    fn enter(&mut self, call: Value, callee: Value, arguments: &[Value], skipped: usize) {
        if callee.is_function() && !callee.is_declaration() {
            self.all.callees.entry(call).or_default().push(callee);
            for (parameter, &argument) in callee.parameters().into_iter().skip(skipped).zip(arguments) {
                let parameter = self.node(parameter);
                self.flow(parameter, argument, Extent::START);
            }
        }
    }

    fn call(&mut self, call: Value) {
        let by_type = |target: &&Value| target.value_type() == call.call_type();
        let targets = if is_indirect(call) {
            self.callable.iter().filter(by_type).copied().collect()
        } else {
            Vec::from_iter(call.callee())
        };
        let arguments = call.arguments();
        for target in targets {
            match *self.externals.entry(target).or_insert_with(|| External::of(target)) {
                None => {
                    self.enter(call, target, &arguments, 0);
                    let (to, from) = (self.node(call), self.result(target));
                    self.all.rules.push(Rule::Flow { to, from, shift: Extent::START });
                }
                Some(External::Intrinsic) if target.name().starts_with("llvm.va_start") => {
                    let (unknown, pointer) = (self.temporary(), self.shifted(arguments[0], Extent::ANY));
                    self.all.rules.extend([
                        Rule::Is { to: unknown, object: Object::Unknown, at: Extent::ANY },
                        Rule::Store { value: unknown, pointer, size: POINTER },
                    ]);
                }
                Some(External::Intrinsic) if call.ty().is_pointer() => {
                    let to = self.node(call);
                    arguments.iter().for_each(|&argument| self.flow(to, argument, Extent::ANY));
                }
                Some(External::Own) => {
                    let size =
                        Size::Fixed(UpdateKind(arguments[2].integer().unwrap_or(0) as u8).bytes() as u64);
                    let carried = self.node(arguments[1]);
                    self.access(
                        call,
                        Touch { pointer: arguments[0], size, writes: true },
                        Manner::Update,
                        Some(carried),
                    );
                }
                Some(External::OpenMp(construct)) => self.construct(call, construct, &arguments),
                Some(External::Library(kind)) => self.library(call, kind, &target.name(), &arguments),
                Some(External::Foreign) => self.opaque(call, u32::MAX, true, Size::Unknown, &arguments),
                // The rest is only on paths that end the program.
                Some(_) => {}
            }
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
            Construct::NewTask => {
                self.is(call, Object::Heap(call, 0), Extent::START);
                let (shared, task) = (self.temporary(), self.node(call));
                self.all.rules.extend([
                    Rule::Is { to: shared, object: Object::Heap(call, 1), at: Extent::START },
                    Rule::Store { value: shared, pointer: task, size: POINTER },
                ]);
                self.enter(call, arguments[5], &[call], 1);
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
        match kind {
            Call::Allocate => self.is(call, Object::Heap(call, 0), Extent::START),
            Call::Reallocate if !arguments.is_empty() => {
                self.is(call, Object::Heap(call, 0), Extent::START);
                self.copy(call, arguments[0], Size::Unknown);
                free(self);
            }
            Call::Free if !arguments.is_empty() => free(self),
            // `direct_accesses` has its write.
            Call::Stateless { .. } if access::length_argument(name).is_some() && !arguments.is_empty() => {
                let to = self.node(call);
                self.flow(to, arguments[0], Extent::START);
                self.opaque(call, 0, false, Size::Unknown, &arguments[1..]);
            }
            Call::Stateless { writes } => {
                self.opaque(call, writes, false, access::library_size(name), arguments)
            }
            Call::Owning { writes } => self.opaque(call, writes, true, Size::Unknown, arguments),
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
                self.opaque(call, sorts.into(), false, Size::Unknown, arguments);
                let (comparison, types) = (arguments[comparison as usize], access::comparison_types(call));
                let by_type =
                    self.callable.iter().copied().filter(|target| types.contains(&target.value_type()));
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

    /// A library may return or store any pointer that it is given or finds, or, if it `owns`, one of its own.
    fn opaque(&mut self, call: Value, written: u32, owns: bool, size: Size, arguments: &[Value]) {
        let pointers: Vec<(usize, Value)> = arguments
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, argument)| argument.ty().is_pointer() && !argument.is_function())
            .collect();
        let (given, stored) = (self.temporary(), self.temporary());
        if owns || pointers.is_empty() || call.callee_name().ends_with("getenv") {
            self.all.rules.push(Rule::Is { to: given, object: Object::Library(call), at: Extent::ANY });
        }
        pointers.iter().for_each(|&(_, pointer)| self.flow(given, pointer, Extent::ANY));
        // Strings, streams and exceptions copy what they are given, and keep no pointer to it.
        let links_nodes = ["_Rb_tree", "_List_node"].iter().any(|part| call.callee_name().contains(part));
        if owns && !links_nodes {
            self.all.rules.push(Rule::Is { to: stored, object: Object::Library(call), at: Extent::ANY });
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
            let is_text =
                name.contains("printf") || (index == 0 && name.starts_with("st") && name != "strsep");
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

fn is_from_pointer(integer: Value, depth: u32) -> bool {
    match integer.opcode() {
        Some(Opcode::LLVMPtrToInt | Opcode::LLVMLoad) => true,
        Some(Opcode::LLVMAdd | Opcode::LLVMSub | Opcode::LLVMAnd | Opcode::LLVMOr) if depth > 0 => {
            integer.operands().into_iter().any(|operand| is_from_pointer(operand, depth - 1))
        }
        _ => false,
    }
}
