//! Turns instructions into rules about how pointers flow. A 64-bit integer may be a pointer in disguise.

use rustc_hash::{FxHashMap, FxHashSet};

use super::signatures::Signatures;
use super::{Callees, Extent, Manner, Object};
use crate::analysis::access::{Size, Touch, direct_accesses};
use crate::analysis::external::External;
use crate::analysis::streams::is_standard_stream;
use crate::analysis::unseen::Unseen;
use crate::frontend::reduction::FOLDS_PARTIALS;
use crate::frontend::source::COPIES_TEXT;
use crate::llvm::{Kind, Module, Opcode, Type, Value};
use crate::openmp;

/// Stands for a set of pointers.
pub type Node = usize;

/// The private objects whose address has been made a number.
pub const EXPOSED: Node = 0;
/// The objects that have been thrown.
pub const THROWN: Node = 1;
/// The private objects that code without a copy may have reached through its arguments.
pub const LENT: Node = 2;
/// The private objects whose address may have been split into halves, by a shift or in memory.
const HALVED: Node = 3;

/// A longer copy mixes the fields of what it copies.
const LONGEST_EXACT_COPY: u64 = 256;
pub(super) const POINTER: Size = Size::Fixed(8);

pub enum Rule {
    Is { to: Node, object: Object, at: Extent },
    Flow { to: Node, from: Node, shift: Extent },
    Filter { to: Node, from: Node, keeps: fn(Object) -> bool },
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
    pub nodes: FxHashMap<Value, Node>,
    /// The loads whose type is a number's.
    pub numbers: FxHashSet<Node>,
    /// The loads of pointers: the value, and where it comes from.
    pub pointer_loads: Vec<(Node, Node)>,
    pub accesses: Vec<RawAccess>,
    /// The code uses arrays of arrays, so an allocation may hold one.
    pub uses_rows: bool,
    pub(super) callees: Callees,
    results: FxHashMap<Value, Node>,
    variable_arguments: FxHashMap<Value, Node>,
}

/// Where the calls and the functions of one signature meet.
#[derive(Clone)]
pub(super) struct Junction {
    /// Arguments past the last go to the last.
    pub arguments: Vec<Node>,
    pub result: Node,
    pub group: usize,
    /// Those without a body, whose rules depend on the call.
    pub declared: Vec<Value>,
}

pub(super) struct Gatherer<'a> {
    module: &'a Module,
    pub callable: &'a [Value],
    pub unseen: &'a Unseen,
    pub externals: FxHashMap<Value, Option<External>>,
    pub signatures: Signatures,
    pub junctions: FxHashMap<u32, Junction>,
    pub all: Rules,
}

fn next(count: &mut usize) -> Node {
    *count += 1;
    *count - 1
}

fn may_hold_pointer(ty: Type) -> bool {
    match ty.kind() {
        Kind::Pointer | Kind::Integer(64..) => true,
        Kind::Struct(fields) => fields.into_iter().any(may_hold_pointer),
        Kind::Array(element, _) => may_hold_pointer(element),
        _ => false,
    }
}

/// Whether a type holds an array of arrays. Programs walk through all its rows by way of the first.
pub(super) fn has_rows(ty: Type) -> bool {
    match ty.kind() {
        Kind::Array(row, _) => is_row(row) || has_rows(row),
        Kind::Struct(fields) => fields.into_iter().any(has_rows),
        _ => false,
    }
}

/// An array, or a structure that only wraps arrays and values of one type, as `std::array` does.
pub(super) fn is_row(ty: Type) -> bool {
    fn leaves(ty: Type) -> Vec<Type> {
        match ty.kind() {
            Kind::Array(element, _) => leaves(element),
            Kind::Struct(fields) => fields.into_iter().flat_map(leaves).collect(),
            _ => vec![ty],
        }
    }
    match ty.kind() {
        Kind::Array(..) => true,
        Kind::Struct(fields) if fields.len() == 1 => is_row(fields[0]),
        Kind::Struct(fields) => {
            fields.into_iter().any(is_row) && leaves(ty).windows(2).all(|pair| pair[0] == pair[1])
        }
        _ => false,
    }
}

/// Generic code copies pointers in bytes, words or vectors, and unions hold them as `double`.
fn may_move_pointer(value: Value) -> bool {
    let only_moves = matches!(
        value.opcode(),
        Some(Opcode::LLVMLoad | Opcode::LLVMBitCast | Opcode::LLVMPHI | Opcode::LLVMSelect)
    );
    let is_piece = || match value.ty().kind() {
        Kind::Integer(8) | Kind::Double | Kind::Array(..) => true,
        // Most are counts and indices, which would seem to point to whatever lies beside them.
        Kind::Integer(16 | 32) => {
            value.users().iter().all(|user| user.is(Opcode::LLVMStore)) || becomes_upper_half(value)
        }
        _ => false,
    };
    may_hold_pointer(value.ty()) || (only_moves && is_piece())
}

pub fn gather(module: &Module, root: Value, callable: &[Value], unseen: &Unseen) -> Rules {
    let mut gatherer = Gatherer {
        module,
        callable,
        unseen,
        externals: FxHashMap::default(),
        signatures: Signatures::of_calls_in(module),
        junctions: FxHashMap::default(),
        all: Rules { node_count: HALVED + 1, ..Rules::default() },
    };
    for (index, parameter) in root.parameters().into_iter().enumerate() {
        match parameter.ty().is_pointer() {
            true if index < openmp::THREAD_PARAMETERS => {
                gatherer.is(parameter, Object::Runtime, Extent::START)
            }
            true => gatherer.is(parameter, Object::Variable(parameter), Extent::START),
            false => gatherer.is(parameter, Object::Unknown, Extent::ANY),
        }
    }
    for function in module.defined_functions() {
        if function.attribute(FOLDS_PARTIALS).is_some() {
            function
                .parameters()
                .into_iter()
                .for_each(|list| gatherer.is(list, Object::Runtime, Extent::ANY));
        }
        function.instructions().into_iter().for_each(|instruction| gatherer.instruction(instruction));
    }
    gatherer.all
}

impl Gatherer<'_> {
    pub(super) fn temporary(&mut self) -> Node {
        next(&mut self.all.node_count)
    }

    pub(super) fn node(&mut self, value: Value) -> Node {
        if let Some(&node) = self.all.nodes.get(&value) {
            return node;
        }
        let node = self.temporary();
        self.all.nodes.insert(value, node);
        if value.is_variable() {
            let object = if is_standard_stream(value) { Object::Stream } else { Object::Variable(value) };
            self.is(value, object, Extent::START);
        } else if value.ty().is_pointer() && (value.is_function() || value.is_undefined() || value.is_null())
        {
            self.is(value, Object::Null, Extent::ANY);
        } else if value.is_constant() && !value.is_global() {
            self.computation(value);
        }
        node
    }

    pub(super) fn result(&mut self, function: Value) -> Node {
        *self.all.results.entry(function).or_insert_with(|| next(&mut self.all.node_count))
    }

    pub(super) fn variable_arguments(&mut self, function: Value) -> Node {
        *self.all.variable_arguments.entry(function).or_insert_with(|| next(&mut self.all.node_count))
    }

    /// For a pointer whose history is lost.
    fn may_be_anything(&mut self, pointer: Value) {
        self.is(pointer, Object::Unknown, Extent::ANY);
        let to = self.node(pointer);
        self.all.rules.push(Rule::Flow { to, from: EXPOSED, shift: Extent::ANY });
    }

    pub(super) fn is(&mut self, value: Value, object: Object, at: Extent) {
        let to = self.node(value);
        self.all.rules.push(Rule::Is { to, object, at });
    }

    pub(super) fn flow(&mut self, to: Node, from: Value, shift: Extent) {
        if may_move_pointer(from) {
            let from = self.node(from);
            self.all.rules.push(Rule::Flow { to, from, shift });
        }
    }

    /// Only the private objects, at any offset: for paths at whose end [`Object::Unknown`] stands for the shared ones.
    pub(super) fn flow_private(&mut self, to: Node, from: Value) {
        if may_hold_pointer(from.ty()) {
            let from = self.node(from);
            self.all.rules.push(Rule::Filter { to, from, keeps: Object::is_private });
        }
    }

    pub(super) fn shifted(&mut self, pointer: Value, shift: Extent) -> Node {
        let node = self.temporary();
        self.flow(node, pointer, shift);
        node
    }

    /// Returns the node of what is copied.
    pub(super) fn copy(&mut self, to: Value, from: Value, size: Size) -> Node {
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

    pub(super) fn access(&mut self, instruction: Value, touch: Touch, manner: Manner, carried: Option<Node>) {
        let pointer = self.node(touch.pointer);
        self.all.accesses.push(RawAccess { instruction, touch, manner, pointer, carried });
    }

    fn instruction(&mut self, instruction: Value) {
        let touches = direct_accesses(self.module, instruction);
        let carried = match (instruction.opcode(), touches.as_slice()) {
            _ if !touches.is_empty() && instruction.metadata(COPIES_TEXT).is_some() => None,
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
            Some(Opcode::LLVMLandingPad) => {
                self.is(instruction, Object::Library(instruction), Extent::ANY);
                let to = self.node(instruction);
                self.all.rules.push(Rule::Flow { to, from: THROWN, shift: Extent::ANY });
            }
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
        let loaded = may_move_pointer(instruction).then(|| self.node(instruction));
        self.all.rules.extend(loaded.map(|to| Rule::Load { to, pointer, size }));
        if may_read_piece_of_pointer(instruction) {
            let piece = next(&mut self.all.node_count);
            self.all.rules.push(Rule::Load { to: piece, pointer, size });
            self.all.rules.push(Rule::Filter { to: EXPOSED, from: piece, keeps: Object::is_private });
        }
        self.all.numbers.extend(loaded.filter(|_| matches!(instruction.ty().kind(), Kind::Integer(_))));
        self.all
            .pointer_loads
            .extend(loaded.filter(|_| instruction.ty().is_pointer()).map(|to| (to, pointer)));
        let stored = if instruction.is(Opcode::LLVMStore) {
            Some(instruction.operand(0))
        } else {
            instruction.operands().pop().filter(|_| touch.writes)
        };
        // Else every character copied from a short string, which points into itself, would count as a leaked pointer.
        let is_carried = stored.is_none_or(|stored| may_hold_pointer(stored.ty()));
        let stored = stored.filter(|&stored| may_move_pointer(stored)).map(|stored| self.node(stored));
        self.all.rules.extend(stored.map(|value| Rule::Store { value, pointer, size }));
        stored.or(loaded).filter(|_| is_carried)
    }

    /// Of an instruction or a constant.
    fn computation(&mut self, value: Value) {
        if value.is(Opcode::LLVMPtrToInt) {
            self.flow_private(EXPOSED, value.operand(0));
            if !value.users().into_iter().all(|user| user.is(Opcode::LLVMICmp) || is_distance(user)) {
                self.flow_private(HALVED, value.operand(0));
            }
        }
        if !may_move_pointer(value) {
            return;
        }
        let is_by_half = || value.operand(1).integer().is_none_or(|bits| bits == 32);
        if (value.is(Opcode::LLVMLShr) || value.is(Opcode::LLVMAShr)) && is_by_half() {
            self.flow_private(HALVED, value.operand(0));
        }
        let to = self.node(value);
        match value.opcode() {
            // The optimiser's form of an integer that is made a pointer.
            Some(Opcode::LLVMGetElementPtr) if value.operand(0).is_null() => self.may_be_anything(value),
            Some(Opcode::LLVMGetElementPtr) => {
                let (offset, steps) = value.steps(self.module);
                let steps_over_rows = is_row(value.stepped_type())
                    && value.operands().get(1).is_some_and(|first| first.integer() != Some(0));
                self.all.uses_rows |= steps_over_rows || has_rows(value.stepped_type());
                // An index may also be the length, for a pointer that marks the end.
                let is_inside = !steps.is_empty() && is_only_accessed(self.module, value);
                let step = |length: u64, scale: i64| Extent {
                    first: 0,
                    last: (length as i64 - i64::from(is_inside)).saturating_mul(scale),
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
            _ if is_distance(value) => {}
            Some(Opcode::LLVMAdd | Opcode::LLVMSub | Opcode::LLVMAnd | Opcode::LLVMOr | Opcode::LLVMXor) => {
                value.operands().into_iter().for_each(|operand| self.flow(to, operand, Extent::ANY));
            }
            // As when an address is put together from its halves.
            Some(Opcode::LLVMShl) if value.operand(1).integer() == Some(32) && is_stored_whole(value) => {
                self.all.rules.push(Rule::Flow { to, from: HALVED, shift: Extent::ANY });
                self.flow_private(to, value.operand(0));
                self.is(value, Object::Unknown, Extent::ANY);
            }
            // As in `address / 64 * 64`.
            Some(
                Opcode::LLVMMul
                | Opcode::LLVMShl
                | Opcode::LLVMLShr
                | Opcode::LLVMAShr
                | Opcode::LLVMSDiv
                | Opcode::LLVMUDiv,
            ) => value.operands().into_iter().for_each(|operand| self.flow_private(to, operand)),
            Some(Opcode::LLVMSRem | Opcode::LLVMURem) => {}
            opcode => {
                if opcode == Some(Opcode::LLVMIntToPtr) && !is_near_pointer(value.operand(0), 6) {
                    self.may_be_anything(value);
                }
                value.operands().into_iter().for_each(|operand| self.flow(to, operand, Extent::START));
            }
        }
    }
}

/// Whether all that is done with a pointer is to read or write there or further on.
fn is_only_accessed(module: &Module, pointer: Value) -> bool {
    pointer.users().into_iter().all(|user| match user.opcode() {
        Some(Opcode::LLVMLoad) => true,
        Some(Opcode::LLVMStore) => user.operand(0) != pointer,
        Some(Opcode::LLVMGetElementPtr) => user.steps(module).0 >= 0 && is_only_accessed(module, user),
        _ => false,
    })
}

/// Whether an integer is a pointer's own address, aligned or moved by constants. Any other might be another object's.
fn is_near_pointer(integer: Value, depth: u32) -> bool {
    match integer.opcode() {
        Some(Opcode::LLVMPtrToInt) => true,
        Some(
            Opcode::LLVMAdd
            | Opcode::LLVMSub
            | Opcode::LLVMAnd
            | Opcode::LLVMOr
            | Opcode::LLVMUDiv
            | Opcode::LLVMMul,
        ) => depth > 0 && integer.operand(1).is_constant() && is_near_pointer(integer.operand(0), depth - 1),
        _ => false,
    }
}

/// Whether a load takes a narrow integer from a variable that has none beside its pointers, as a union of the two has not. In
/// any other structure it is taken to read a count, or every pointer there would seem to be cut up.
fn may_read_piece_of_pointer(load: Value) -> bool {
    fn has_narrow_field(ty: Type) -> bool {
        match ty.kind() {
            Kind::Struct(fields) => fields.into_iter().any(has_narrow_field),
            Kind::Array(element, _) => has_narrow_field(element),
            kind => matches!(kind, Kind::Integer(..64)),
        }
    }
    let is_uniform = |root: &Value| {
        root.is(Opcode::LLVMAlloca)
            && !(may_hold_pointer(root.allocated_type()) && has_narrow_field(root.allocated_type()))
    };
    load.is(Opcode::LLVMLoad)
        && matches!(load.ty().kind(), Kind::Integer(8 | 16 | 32))
        && load.operand(0).roots().iter().any(is_uniform)
}

fn is_distance(value: Value) -> bool {
    value.is(Opcode::LLVMSub) && value.operand(1).is(Opcode::LLVMPtrToInt)
}

fn becomes_upper_half(half: Value) -> bool {
    let widened = half.users().into_iter().filter(|user| user.is_cast());
    widened
        .flat_map(Value::users)
        .any(|user| user.is(Opcode::LLVMShl) && user.operand(1).integer() == Some(32))
}

/// Whether an upper half is joined with a lower one and put in memory, from where it may be read as a pointer.
fn is_stored_whole(upper: Value) -> bool {
    let joined = upper.users().into_iter().filter(|user| user.is(Opcode::LLVMOr) || user.is(Opcode::LLVMAdd));
    joined.flat_map(Value::users).any(|user| user.is(Opcode::LLVMStore))
}
