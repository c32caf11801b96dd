//! Liberty: starting each task's [stand-in](super::stand_ins) for `std::cout` in the format that the region found.
//!
//! Under OpenMP, a precision or a flag that one iteration sets holds for whatever any thread prints next. That cannot
//! show if, for each part of the format that the region sets anywhere, every use of that part comes after a setting of it.
//! Deferred code has a stand-in of its own, so the setting must be on the same side. A value that is only saved and put
//! back is no use, if it is put back after every setting. A width must be used up by the code that sets it.
//!
//! What the settings leave for the code after the region, tasks log. Code that only the host has uses the real streams, so
//! where a pointer may lead to such code, the runtime is told of every use and keeps the two alike.

use omr_abi::log::{Stream, format_parts};
use omr_support::message::{Number, Reason};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Deferred, Region};
use crate::analysis::external::is_indirect;
use crate::analysis::points_to::{Object, PointsTo};
use crate::analysis::streams::{FormatUse, format_use, is_manipulator, stream_behind};
use crate::llvm::{BasicBlock, Opcode, Structure, Value, reachable};

/// An instruction that sets parts of a stream's format, or with no parts only uses it.
pub struct FormatSetting {
    pub instruction: Value,
    /// A pointer into the stream.
    pub stream: Value,
    pub parts: u32,
}

pub fn check(
    Region { module, root, .. }: Region<'_>,
    memory: &PointsTo,
    deferred: &[Deferred],
) -> Result<Vec<FormatSetting>, Reason> {
    let is_standard = |stream: Value| memory.targets(stream).any(Object::is_stream);
    let (mut found, mut settings) = (Vec::new(), Vec::new());
    let instructions = memory.all_effects(root.instructions()).instructions;
    let calls_by_pointer = instructions.iter().any(|&call| is_indirect(call));
    for instruction in instructions {
        let Some((stream, usage)) = format_use(module, instruction, is_standard) else { continue };
        // What a manipulator does inside is counted at its call, unless that is through a pointer.
        let usage = match is_manipulator(instruction.function()) {
            true if instruction.is_call() => FormatUse { may_set: usage.may_set, ..FormatUse::default() },
            true => continue,
            false => usage,
        };
        if usage.must_set != 0 || calls_by_pointer {
            settings.push(FormatSetting { instruction, stream, parts: usage.must_set });
        }
        found.push((instruction, stream_behind(stream), usage));
    }
    if found.iter().all(|(.., usage)| usage.may_set == 0 && !usage.sets_width) {
        return Ok(settings);
    }
    let points = Vec::from_iter(found.iter().map(|&(instruction, ..)| instruction));
    let mut structures = FxHashMap::default();
    for point in memory.calls_leading_to(&points).into_iter().chain(points) {
        structures.entry(point.function()).or_insert_with(|| Structure::of(point.function()));
    }
    for stream in Stream::ALL.iter().filter_map(|stream| module.global(stream.object_name()?)) {
        let mut formats =
            Formats { memory, root, deferred, uses: uses_of(stream, &found), structures: &structures };
        let mut parts = (0..u32::BITS).map(|bit| 1 << bit & format_parts::ALL);
        if !formats.take_widths() || parts.any(|part| formats.is_inherited(part)) {
            return Err(Number::HOST_BOUND_CALL.because(
                "it prints a number in a format that another iteration or thread may have set; \
                 set the format before the region, or before each number",
            ));
        }
    }
    Ok(settings)
}

/// Of instructions with their streams, those that may be about this one.
fn uses_of(stream: Value, found: &[(Value, Value, FormatUse)]) -> FxHashMap<Value, FormatUse> {
    let mut by_function = FxHashMap::<Value, FxHashSet<Value>>::default();
    let own = found.iter().filter(|&&(_, other, _)| other == stream || !other.is_variable());
    for &(instruction, other, _) in own.clone() {
        by_function.entry(instruction.function()).or_default().insert(other);
    }
    let usage = |&(instruction, other, usage): &(Value, Value, FormatUse)| {
        let is_sure = other == stream || by_function[&instruction.function()].len() == 1;
        (instruction, FormatUse { must_set: if is_sure { usage.must_set } else { 0 }, ..usage })
    };
    own.map(usage).collect()
}

/// What is done to one stream.
struct Formats<'a> {
    memory: &'a PointsTo,
    root: Value,
    deferred: &'a [Deferred],
    uses: FxHashMap<Value, FormatUse>,
    /// By function.
    structures: &'a FxHashMap<Value, Structure>,
}

impl Formats<'_> {
    fn those(&self, is_wanted: impl Fn(&FormatUse) -> bool) -> Vec<Value> {
        self.uses.iter().filter(|(_, usage)| is_wanted(usage)).map(|(&instruction, _)| instruction).collect()
    }

    fn always_precedes(&self, first: Value, second: Value) -> bool {
        first.function() == second.function()
            && self.structures.get(&first.function()).is_some_and(|own| own.always_precedes(first, second))
    }

    fn is_deferred(&self, call: Value) -> bool {
        self.deferred.iter().any(|each| each.call == call)
    }

    /// Marks the prints that may be padded. Returns whether each width has one.
    fn take_widths(&mut self) -> bool {
        let printers = self.those(|usage| usage.takes_width);
        let leading = self.memory.calls_leading_to(&printers);
        for setter in self.those(|usage| usage.sets_width) {
            let takes = |each: &Value| {
                self.uses.get(each).is_some_and(|usage| usage.takes_width) || leading.contains(each)
            };
            let next = first_after(setter, takes);
            if next.is_empty() || next.iter().any(|&call| self.is_deferred(call)) {
                return false;
            }
            for print in next {
                let usage = self.uses.entry(print).or_default();
                *usage = usage.padded();
            }
        }
        true
    }

    /// Whether something may use a part as another iteration or thread has set it.
    fn is_inherited(&self, part: u32) -> bool {
        let setters = self.those(|usage| usage.may_set & part != 0);
        if setters.is_empty() {
            return false;
        }
        let (mut restorers, mut users) = (Vec::new(), self.those(|usage| usage.prints_by & part != 0));
        for getter in self.those(|usage| usage.gets & part != 0) {
            match self.put_back_by(getter) {
                Some(own) => {
                    restorers.extend(own.into_iter().filter(|last| last.operands().contains(&getter)))
                }
                None => users.push(getter),
            }
        }
        if setters.iter().all(|setter| restorers.contains(setter)) {
            return false;
        }
        let stays = |&setter: &Value| {
            !restorers.iter().any(|&last| last == setter || self.always_precedes(setter, last))
                && !is_manipulator(setter.function())
        };
        let sure = self.with_callers(self.those(|usage| usage.must_set & part != 0));
        let follows_setter = |point: Value| sure.iter().any(|&setter| self.always_precedes(setter, point));
        let inherits = |user: Value| {
            let leading = self.memory.calls_leading_to(&[user]);
            let side = leading.iter().find(|&&call| self.is_deferred(call)).and_then(|call| call.callee());
            let side = side.unwrap_or(self.root);
            let mut outermost = leading.iter().copied().filter(|call| call.function() == side);
            user.function() == side || !outermost.all(follows_setter)
        };
        let follows_restorer = |&user: &Value| restorers.iter().any(|&last| self.always_precedes(last, user));
        setters.iter().any(stays) && users.iter().any(follows_restorer)
            || users.into_iter().any(|user| !follows_setter(user) && inherits(user))
    }

    /// The setters that a value goes to, if it goes nowhere else. An inlined `setf` changes some bits on the way.
    fn put_back_by(&self, value: Value) -> Option<Vec<Value>> {
        let mut setters = Vec::new();
        for user in value.users() {
            if self.uses.get(&user).is_some_and(|usage| usage.may_set != 0) {
                setters.push(user);
            } else if user.is_cast() || user.is(Opcode::LLVMAnd) || user.is(Opcode::LLVMOr) {
                setters.extend(self.put_back_by(user)?);
            } else {
                return None;
            }
        }
        Some(setters)
    }

    /// Adds the calls of functions that always run one of these.
    fn with_callers(&self, mut waiting: Vec<Value>) -> FxHashSet<Value> {
        let mut found = FxHashSet::default();
        while let Some(setter) = waiting.pop() {
            let mut ends = setter.function().blocks().into_iter().map(|block| block.terminator());
            if found.insert(setter)
                && ends.all(|end| !end.is(Opcode::LLVMRet) || self.always_precedes(setter, end))
            {
                waiting.extend(setter.function().calls().into_iter().filter(|&call| !self.is_deferred(call)));
            }
        }
        found
    }
}

/// The first wanted instruction on each way from `start`, before its function returns or a loop goes round again.
fn first_after(start: Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    if let Some(first) = start.following().find(&is_wanted) {
        return vec![first];
    }
    let structure = Structure::of(start.function());
    let first_in = |block: BasicBlock| block.instructions().into_iter().find(&is_wanted);
    let onward = |block: BasicBlock| {
        let next = block.successors().into_iter().filter(|&next| !structure.dominates(next, start.block()));
        next.filter(|_| block == start.block() || first_in(block).is_none()).collect::<Vec<_>>()
    };
    reachable(onward(start.block()), onward).as_slice().iter().copied().filter_map(first_in).collect()
}
