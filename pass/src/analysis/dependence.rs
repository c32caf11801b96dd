//! Finds an iteration that surely uses what another writes, as in `a[i] = a[i - 1] + 1`.
//!
//! Addresses become polynomials in the loop's counter. There is a dependence if one address equals another with
//! the counter shifted, and no condition that could keep the two apart stands in the way.

use std::collections::{BTreeMap, HashMap};

use omr_support::message::{Number, Reason};

use super::alias::Accessed;
use super::points_to::{Access, Manner, PointsTo};
use crate::frontend::loops::{SharedLoop, tests_before};
use crate::llvm::{BasicBlock, Blocks, Module, Opcode, Predicate, Structure, Value};

/// Without a constant trip count, a longer distance may well be longer than the loop.
const LONGEST_DISTANCE: i64 = 16;
const MOST_BLOCKS: usize = 300;
const MOST_ACCESSES: usize = 400;
const MOST_TERMS: usize = 32;
const MOST_DEPTH: u32 = 24;

/// Coefficients, by the sorted atoms that they multiply.
type Polynomial = BTreeMap<Vec<usize>, i64>;

#[derive(PartialEq, Eq, Hash)]
enum Atom {
    Value(Value),
    /// What unchanging memory holds at an address.
    Loaded(Polynomial),
}

fn constant(value: i64) -> Polynomial {
    Polynomial::from_iter((value != 0).then(|| (Vec::new(), value)))
}

fn sum(mut total: Polynomial, other: &Polynomial, factor: i64) -> Polynomial {
    for (atoms, coefficient) in other {
        let term = total.entry(atoms.clone()).or_default();
        *term = term.wrapping_add(coefficient.wrapping_mul(factor));
    }
    total.retain(|_, coefficient| *coefficient != 0);
    total
}

fn product(a: &Polynomial, b: &Polynomial) -> Polynomial {
    let times = |atoms: &[usize]| {
        let joined = |(others, coefficient): (&Vec<usize>, &i64)| {
            let mut all = [atoms, others].concat();
            all.sort_unstable();
            (all, *coefficient)
        };
        b.iter().map(joined).collect()
    };
    a.iter().fold(Polynomial::new(), |total, (atoms, &coefficient)| sum(total, &times(atoms), coefficient))
}

/// Whether a term of `gap` is a whole number of times a term of `stride`.
fn has_multiple(gap: &Polynomial, stride: &Polynomial) -> bool {
    gap.iter().any(|(atoms, coefficient)| {
        stride.iter().any(|(factors, step)| {
            coefficient.checked_rem(*step) == Some(0) && factors.iter().all(|factor| atoms.contains(factor))
        })
    })
}

struct Analysis<'a> {
    module: &'a Module,
    memory: &'a PointsTo,
    body: &'a Blocks,
    counter: Value,
    /// A dependence that may exist does not count.
    must_be_sure: bool,
    structure: Structure,
    shared_writes: Accessed<'a>,
    private_writes: Vec<&'a Access>,
    atoms: HashMap<Atom, usize>,
    known: HashMap<(Value, i64), Option<Polynomial>>,
}

pub fn check(module: &Module, root: Value, memory: &PointsTo) -> Result<(), Reason> {
    let mut all = SharedLoop::all(root).into_iter().flatten();
    all.find_map(|shared_loop| search(module, &shared_loop, memory, true)).map_or(Ok(()), |(name, distance)| {
        Err(Number::DEPENDENCE.because(format!(
            "each iteration uses an element of {name} that the iteration {distance} away writes, which is a race under OpenMP too; \
             write to a second array, or leave the loop serial"
        )))
    })
}

/// Whether there is such a pair of addresses, whatever conditions stand in the way. Under static chunks the distance may
/// be one that is only known at run time, such as the number of threads, and an address that cannot be followed counts too.
pub fn may_cross_iterations(module: &Module, shared_loop: &SharedLoop, memory: &PointsTo) -> bool {
    let is_too_large = shared_loop.body.as_slice().len() > MOST_BLOCKS;
    is_too_large && shared_loop.may_deal_static_chunks()
        || search(module, shared_loop, memory, false).is_some()
}

/// Returns the array's name and the distance.
fn search(
    module: &Module,
    shared_loop: &SharedLoop,
    memory: &PointsTo,
    must_be_sure: bool,
) -> Option<(String, i64)> {
    let &[counter] = shared_loop.counters().as_slice() else { return None };
    let body = Some(&shared_loop.body).filter(|body| body.as_slice().len() <= MOST_BLOCKS)?;
    let writes: Vec<_> =
        memory.all_effects(body.instructions()).accesses.into_iter().filter(|access| access.writes).collect();
    let mut analysis = Analysis {
        module,
        memory,
        body,
        counter,
        must_be_sure,
        structure: Structure::of(counter.function()),
        shared_writes: Accessed::by(memory, writes.iter().copied()),
        private_writes: writes
            .into_iter()
            .filter(|write| !memory.is_shared(write))
            .take(MOST_ACCESSES)
            .collect(),
        atoms: HashMap::new(),
        known: HashMap::new(),
    };
    analysis.find(constant_trip(shared_loop), !must_be_sure && shared_loop.may_deal_static_chunks())
}

/// Clang stores the last iteration's number in the upper bound, or passes it to `dispatch_init`.
fn constant_trip(shared_loop: &SharedLoop) -> Option<i64> {
    let stores = shared_loop.bounds[2]
        .users()
        .into_iter()
        .filter(|store| store.is(Opcode::LLVMStore) && !shared_loop.body.contains(store.block()));
    Some(stores.filter_map(|store| store.operand(0).integer()).max()? + 1)
}

impl Analysis<'_> {
    fn find(&mut self, trip: Option<i64>, takes_any_distance: bool) -> Option<(String, i64)> {
        let Self { memory, must_be_sure, .. } = *self;
        let is_plain = |instruction: &Value| {
            instruction.is(Opcode::LLVMLoad)
                || instruction.is(Opcode::LLVMStore)
                || !must_be_sure && instruction.is_call()
        };
        let accesses = self
            .body
            .instructions()
            .into_iter()
            .filter(is_plain)
            .flat_map(|instruction| memory.accesses_of(instruction));
        let all = Vec::from_iter(
            accesses.filter(|access| memory.is_shared(access) && access.manner == Manner::Plain),
        );
        let accesses: Vec<(&Access, Polynomial)> = all
            .iter()
            .copied()
            .filter_map(|access| Some((access, self.evaluate(access.pointer, 0, 0)?)))
            .take(MOST_ACCESSES)
            .collect();
        let is_lost = |other: &&Access| !accesses.iter().any(|(known, _)| std::ptr::eq(*known, *other));
        let lost: Vec<&Access> =
            if takes_any_distance { all.iter().copied().filter(is_lost).collect() } else { Vec::new() };
        for (write, address) in accesses.iter().filter(|(access, _)| access.writes) {
            let Some(stride) = self
                .evaluate(write.pointer, 1, 0)
                .map(|next| sum(next, address, -1))
                .filter(|stride| !stride.is_empty())
            else {
                continue;
            };
            if let Some(array) = lost.iter().find_map(|other| memory.must_conflict(write, other)) {
                return Some((memory.name(array), 0));
            }
            for (other, other_address) in
                accesses.iter().filter(|(other, _)| memory.must_conflict(write, other).is_some())
            {
                let gap = sum(other_address.clone(), address, -1);
                let far = gap
                    .first_key_value()
                    .zip(stride.first_key_value())
                    .and_then(|((_, gap), (_, stride))| gap.checked_div(*stride))
                    .filter(|_| trip.is_some());
                let mut distances = (-LONGEST_DISTANCE..=LONGEST_DISTANCE)
                    .chain(far)
                    .filter(|&distance| distance != 0 && trip.is_none_or(|trip| distance.abs() < trip));
                let distance = distances.find(|&distance| {
                    self.evaluate(write.pointer, distance, 0).as_ref() == Some(other_address)
                });
                let is_in_other_iteration = |analysis: &mut Self| {
                    let step =
                        analysis.evaluate(other.pointer, 1, 0).map(|next| sum(next, other_address, -1));
                    step.is_none_or(|step| {
                        !step.is_empty() && (step != stride || has_multiple(&gap, &stride))
                    })
                };
                let distance =
                    distance.or_else(|| (takes_any_distance && is_in_other_iteration(self)).then_some(0));
                if let Some(distance) = distance.filter(|_| {
                    !must_be_sure
                        || self.runs_regularly(write.instruction.block())
                            && self.runs_regularly(other.instruction.block())
                }) {
                    return Some((memory.name(memory.must_conflict(write, other)?), distance.abs()));
                }
            }
        }
        None
    }

    fn atom(&mut self, atom: Atom) -> Polynomial {
        let next = self.atoms.len();
        Polynomial::from([(vec![*self.atoms.entry(atom).or_insert(next)], 1)])
    }

    /// The value that `value` has `shift` iterations later.
    fn evaluate(&mut self, value: Value, shift: i64, depth: u32) -> Option<Polynomial> {
        if let Some(known) = self.known.get(&(value, shift)) {
            return known.clone();
        }
        let result = (depth < MOST_DEPTH)
            .then(|| self.compute(value, shift, depth + 1))
            .flatten()
            .filter(|result| result.len() <= MOST_TERMS);
        self.known.insert((value, shift), result.clone());
        result
    }

    fn compute(&mut self, value: Value, shift: i64, depth: u32) -> Option<Polynomial> {
        if let Some(number) = value.integer() {
            return Some(constant(number));
        }
        if value == self.counter {
            return Some(sum(self.atom(Atom::Value(value)), &constant(shift), 1));
        }
        let is_invariant = !value.is_instruction() || !self.body.contains(value.block());
        let is_wide = value.ty().bytes(self.module) >= 4;
        let mut operand = |index: usize| self.evaluate(value.operand(index), shift, depth);
        let computed = match value.opcode() {
            Some(Opcode::LLVMSExt | Opcode::LLVMZExt) => operand(0),
            Some(Opcode::LLVMTrunc) if is_wide => operand(0),
            Some(Opcode::LLVMAdd) => Some(sum(operand(0)?, &operand(1)?, 1)),
            Some(Opcode::LLVMSub) => Some(sum(operand(0)?, &operand(1)?, -1)),
            Some(Opcode::LLVMMul) => Some(product(&operand(0)?, &operand(1)?)),
            Some(Opcode::LLVMShl) => {
                Some(product(&operand(0)?, &constant(1 << value.operand(1).integer()?.clamp(0, 62))))
            }
            Some(Opcode::LLVMGetElementPtr) => {
                let base = operand(0)?;
                let (offset, steps) = value.steps(self.module);
                steps.iter().try_fold(sum(base, &constant(offset), 1), |total, step| {
                    Some(sum(total, &self.evaluate(step.index, shift, depth)?, step.scale))
                })
            }
            Some(Opcode::LLVMLoad) if !is_invariant && self.is_unchanging(value) => {
                let address = self.evaluate(value.operand(0), shift, depth)?;
                Some(self.atom(Atom::Loaded(address)))
            }
            // Neighbouring iterations mostly share a quotient, such as the outer counter of collapsed loops.
            Some(Opcode::LLVMSDiv | Opcode::LLVMUDiv) if !self.must_be_sure => {
                Some(self.atom(Atom::Value(value)))
            }
            Some(Opcode::LLVMPHI) if !is_invariant && self.is_inner_counter(value, depth) => {
                Some(self.atom(Atom::Value(value)))
            }
            _ => None,
        };
        computed.or_else(|| is_invariant.then(|| self.atom(Atom::Value(value))))
    }

    fn is_unchanging(&self, load: Value) -> bool {
        !self.memory.accesses_of(load).any(|access| {
            self.shared_writes.must_alias(access, |_| true).is_some()
                || self.private_writes.iter().any(|write| self.memory.must_overlap(access, write))
        })
    }

    /// One that takes the same values in every iteration, unlike that of a red-black sweep.
    fn is_inner_counter(&mut self, phi: Value, depth: u32) -> bool {
        let has_constant_step = |next: Value| next.is(Opcode::LLVMAdd) && next.operand(1).integer().is_some();
        let recurrence =
            self.structure.recurrence(phi).filter(|recurrence| has_constant_step(recurrence.next));
        recurrence.is_some_and(|recurrence| {
            let first = self.evaluate(recurrence.first, 0, depth);
            first.is_some() && first == self.evaluate(recurrence.first, 1, depth)
        })
    }

    /// Whether only tests such as `i > 0` decide if a block runs.
    fn runs_regularly(&mut self, block: BasicBlock) -> bool {
        tests_before(self.counter.block(), block)
            .into_iter()
            .all(|test| test.is_some_and(|test| self.is_range_test(test)))
    }

    fn is_range_test(&mut self, test: Value) -> bool {
        let is_equality = matches!(test.predicate(), Some(Predicate::LLVMIntEQ));
        let mut step = |side: Value| Some(sum(self.evaluate(side, 1, 0)?, &self.evaluate(side, 0, 0)?, -1));
        let steps = test.predicate().and_then(|_| Some([step(test.operand(0))?, step(test.operand(1))?]));
        !is_equality && steps.is_some_and(|steps| steps.iter().all(|step| step.keys().all(Vec::is_empty)))
    }
}
