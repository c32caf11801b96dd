//! Infers which memory a loop touches, where its addresses follow from its counters and from values that stay.

use omr_format::footprint::{Footprint, Term};

use super::access::direct_accesses;
use super::loops::{SharedLoop, tests_before};
use crate::llvm::{Module, Opcode, Predicate, Value};
use crate::openmp::THREAD_PARAMETERS;

const MOST_FOOTPRINTS: usize = 256;
/// Operands that are used twice would otherwise make a term grow without bound.
const MOST_STEPS: u32 = 200;
const MOST_BLOCKS: usize = 300;

struct Inference<'a> {
    module: &'a Module,
    root: Value,
    counter: Value,
    steps: u32,
}

pub fn infer(module: &Module, root: Value) -> Vec<Footprint> {
    let mut footprints = Vec::new();
    let [Some(shared_loop)] = &SharedLoop::all(root)[..] else { return footprints };
    let (&[counter], blocks) = (shared_loop.counters().as_slice(), shared_loop.body.as_slice()) else {
        return footprints;
    };
    let mut inference = Inference { module, root, counter, steps: 0 };
    for &block in blocks.iter().filter(|_| blocks.len() <= MOST_BLOCKS) {
        if !tests_before(counter.block(), block)
            .into_iter()
            .all(|test| test.is_some_and(|test| inference.is_harmless(test)))
        {
            continue;
        }
        for touch in
            block.instructions().into_iter().flat_map(|instruction| direct_accesses(module, instruction))
        {
            let found = inference.whole(touch.pointer).zip(touch.size.fixed());
            let footprint = found.map(|(address, bytes)| Footprint { address, bytes });
            footprints.extend(
                footprint.filter(|new| footprints.len() < MOST_FOOTPRINTS && !footprints.contains(new)),
            );
        }
    }
    footprints
}

fn sum(a: Term, b: Term) -> Term {
    Term::Sum([a, b].into())
}

fn times(term: Term, factor: i64) -> Term {
    Term::Product([term, Term::Constant(factor)].into())
}

impl Inference<'_> {
    /// Behind a test such as `i < 10`, or one of the data, an array may be far shorter than the loop.
    fn is_harmless(&mut self, test: Value) -> bool {
        let sides = test
            .predicate()
            .and_then(|_| Some(sum(self.whole(test.operand(0))?, self.whole(test.operand(1))?)));
        sides.is_some_and(|sides| {
            sides.has(&|term| matches!(term, Term::Between(_)))
                || !sides.has(&|term| *term == Term::Iteration)
        })
    }

    fn whole(&mut self, value: Value) -> Option<Term> {
        self.steps = 0;
        self.term(value)
    }

    fn term(&mut self, value: Value) -> Option<Term> {
        self.steps = Some(self.steps + 1).filter(|&steps| steps <= MOST_STEPS)?;
        if let Some(number) = value.integer() {
            return Some(Term::Constant(number));
        } else if value == self.counter {
            return Some(Term::Iteration);
        } else if value.is_variable() {
            return Some(Term::Symbol(value.name()));
        } else if value.is_parameter() {
            let index = self.root.parameters().iter().position(|&parameter| parameter == value)?;
            return Some(Term::Argument(index.checked_sub(THREAD_PARAMETERS)? as u32));
        }
        let bytes = Some(value.ty()).filter(|ty| ty.is_integer() || ty.is_pointer())?.bytes(self.module);
        let narrowed = |term: Term| if bytes < 8 { Term::Narrowed(term.into(), bytes as u8) } else { term };
        let mut operand = |index: usize| self.term(value.operand(index));
        match value.opcode()? {
            Opcode::LLVMSExt | Opcode::LLVMZExt => operand(0),
            Opcode::LLVMTrunc => operand(0).map(narrowed),
            Opcode::LLVMLoad => operand(0).map(|address| narrowed(Term::Loaded(address.into()))),
            Opcode::LLVMAdd => Some(sum(operand(0)?, operand(1)?)),
            Opcode::LLVMSub => Some(sum(operand(0)?, times(operand(1)?, -1))),
            Opcode::LLVMMul => Some(Term::Product([operand(0)?, operand(1)?].into())),
            Opcode::LLVMShl => {
                Some(times(operand(0)?, 1i64.checked_shl(value.operand(1).integer()?.try_into().ok()?)?))
            }
            Opcode::LLVMGetElementPtr => {
                let (base, (offset, steps)) = (operand(0)?, value.steps(self.module));
                steps.iter().try_fold(sum(base, Term::Constant(offset)), |total, step| {
                    Some(sum(total, times(self.term(step.index)?, step.scale)))
                })
            }
            Opcode::LLVMPHI => self.inner_counter(value),
            _ => None,
        }
    }

    /// Of a loop that counts upwards to a bound.
    fn inner_counter(&mut self, phi: Value) -> Option<Term> {
        let is_step = |value: &Value| {
            value.is(Opcode::LLVMAdd) && value.operand(0) == phi && value.operand(1).integer() > Some(0)
        };
        let (steps, starts): (Vec<Value>, Vec<Value>) = phi.operands().into_iter().partition(is_step);
        let (&[step], &[start]) = (&steps[..], &starts[..]) else { return None };
        let widened = [phi, step].into_iter().flat_map(Value::users).filter(|user| user.is_cast());
        let counts: Vec<Value> = [phi, step].into_iter().chain(widened).collect();
        let ends_loop = |test: &Value| {
            test.predicate().is_some()
                && counts.contains(&test.operand(0))
                && [phi.block(), step.block()].contains(&test.block())
        };
        let test = counts.iter().flat_map(|count| count.users()).find(ends_loop)?;
        let excess = match test.predicate()? {
            Predicate::LLVMIntSLT | Predicate::LLVMIntULT | Predicate::LLVMIntNE => 1,
            Predicate::LLVMIntSLE | Predicate::LLVMIntULE => 0,
            _ => return None,
        };
        Some(Term::Between(
            [self.term(start)?, sum(self.term(test.operand(1))?, Term::Constant(-excess))].into(),
        ))
    }
}
