//! Expresses a value by the loop's counters and by values that stay, as far as the range of its values needs.

use omr_abi::footprint::Term;

use crate::llvm::{Kind, Module, Opcode, Predicate, Structure, Value};
use crate::openmp::THREAD_PARAMETERS;

/// Operands that are used twice would otherwise make a term grow without bound.
const MOST_STEPS: u32 = 600;
/// An index of so few bits is taken to have any value that it can.
const SMALL_INDEX_BITS: u32 = 16;

pub struct Inference<'a> {
    module: &'a Module,
    root: Value,
    pub structure: Structure,
    counters: Vec<Value>,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The range is right for usual code.
    Likely,
    /// A range that is far too wide is better than none.
    Generous,
    /// The term is the value, as long as what it loads stays.
    Exact,
}

/// The making of one term.
struct Walk<'a> {
    inference: &'a Inference<'a>,
    steps: u32,
    /// Where a pointer may come from several bases, the one that counts.
    base: Option<Value>,
}

pub fn sum(a: Term, b: Term) -> Term {
    Term::Sum([a, b].into())
}

fn times(term: Term, factor: i64) -> Term {
    Term::Product([term, Term::Constant(factor)].into())
}

fn below(bound: Term) -> Term {
    Term::Between([Term::Constant(0), sum(bound, Term::Constant(-1))].into())
}

/// `x - x / n * n` is how clang recovers the inner counter of collapsed loops.
fn difference(left: Term, right: Term) -> Term {
    match &right {
        Term::Product(parts) if parts[0] == Term::Quotient([left.clone(), parts[1].clone()].into()) => {
            below(parts[1].clone())
        }
        _ => sum(left, times(right, -1)),
    }
}

impl<'a> Inference<'a> {
    pub fn new(module: &'a Module, root: Value, counters: Vec<Value>, mode: Mode) -> Self {
        Self { module, root, structure: Structure::of(root), counters, mode }
    }

    pub fn whole(&self, value: Value) -> Option<Term> {
        Walk { inference: self, steps: 0, base: None }.term(value)
    }

    /// The values that a pointer has when it is derived from `base`.
    pub fn address_from(&self, pointer: Value, base: Value) -> Option<Term> {
        Walk { inference: self, steps: 0, base: Some(base) }.term(pointer)
    }
}

impl Walk<'_> {
    fn term(&mut self, value: Value) -> Option<Term> {
        use Opcode::*;
        let Inference { module, counters, mode: Mode::Exact, .. } = self.inference else {
            return self.unwrapped(value);
        };
        let is_plain = match value.opcode() {
            None | Some(LLVMSExt | LLVMTrunc | LLVMAdd | LLVMSub | LLVMMul | LLVMShl | LLVMGetElementPtr) => {
                true
            }
            Some(LLVMLoad) => !value.is_volatile(),
            Some(LLVMZExt) => counters.contains(&value.operand(0)),
            _ => counters.contains(&value),
        };
        let term = is_plain.then(|| self.unwrapped(value))??;
        match value.ty().kind() {
            Kind::Integer(8 | 16 | 32) => Some(Term::Narrowed(term.into(), value.ty().bytes(module) as u8)),
            Kind::Integer(64) | Kind::Pointer => Some(term),
            _ => None,
        }
    }

    /// As if arithmetic did not overflow.
    fn unwrapped(&mut self, value: Value) -> Option<Term> {
        let &Inference { module, root, ref counters, mode, .. } = self.inference;
        let is_generous = mode == Mode::Generous;
        self.steps = Some(self.steps + 1).filter(|&steps| steps <= MOST_STEPS)?;
        if let Some(number) = value.integer() {
            return Some(Term::Constant(number));
        } else if counters.contains(&value) {
            return Some(Term::Iteration);
        } else if value.is_variable() {
            return Some(Term::Symbol(value.name()));
        } else if value.is_parameter() {
            let index = root.parameters().iter().position(|&parameter| parameter == value)?;
            return Some(Term::Argument(index.checked_sub(THREAD_PARAMETERS)? as u32));
        }
        let bytes = Some(value.ty()).filter(|ty| ty.is_integer() || ty.is_pointer())?.bytes(module);
        if let Some(bounded) = is_generous.then(|| self.bounded(value)).flatten() {
            return Some(bounded);
        }
        let mut operand = |index: usize| self.term(value.operand(index));
        let power_of_two = || 1i64.checked_shl(value.operand(1).integer()?.try_into().ok()?);
        match value.opcode()? {
            Opcode::LLVMSExt | Opcode::LLVMZExt | Opcode::LLVMPtrToInt => operand(0),
            Opcode::LLVMTrunc => {
                operand(0).map(|term| if bytes < 8 { Term::Narrowed(term.into(), bytes as u8) } else { term })
            }
            Opcode::LLVMLoad => operand(0)
                .filter(|address| address.is_fixed() && bytes <= 8)
                .map(|address| Term::Loaded(address.into(), bytes as u8)),
            Opcode::LLVMAdd => Some(sum(operand(0)?, operand(1)?)),
            Opcode::LLVMSub => Some(difference(operand(0)?, operand(1)?)),
            Opcode::LLVMMul => Some(Term::Product([operand(0)?, operand(1)?].into())),
            Opcode::LLVMSDiv | Opcode::LLVMUDiv => {
                Some(Term::Quotient([operand(0)?, operand(1).filter(Term::is_fixed)?].into()))
            }
            Opcode::LLVMShl => Some(times(operand(0)?, power_of_two()?)),
            Opcode::LLVMLShr | Opcode::LLVMAShr => {
                Some(Term::Quotient([operand(0)?, Term::Constant(power_of_two()?)].into()))
            }
            Opcode::LLVMGetElementPtr => {
                let (base, (offset, steps)) = (operand(0)?, value.steps(module));
                steps.iter().try_fold(sum(base, Term::Constant(offset)), |total, step| {
                    Some(sum(total, times(self.term(step.index)?, step.scale)))
                })
            }
            Opcode::LLVMPHI if let Some(counter) = self.inner_counter(value) => Some(counter),
            Opcode::LLVMPHI if is_generous => self.any_of(value.operands()),
            Opcode::LLVMSelect if is_generous => self.any_of(value.operands().split_off(1)),
            Opcode::LLVMCall
                if is_generous
                    && ["llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax"]
                        .iter()
                        .any(|name| value.callee_name().starts_with(name)) =>
            {
                self.any_of(value.arguments())
            }
            _ => None,
        }
    }

    fn any_of(&mut self, mut values: Vec<Value>) -> Option<Term> {
        values.retain(|&value| {
            !value.ty().is_pointer() || self.base.is_none_or(|base| value.roots().contains(&base))
        });
        let terms: Option<Vec<Term>> = values.into_iter().map(|value| self.term(value)).collect();
        terms?.into_iter().reduce(|a, b| Term::Either([a, b].into()))
    }

    /// For a value that stays within bounds whatever it is made from.
    fn bounded(&mut self, value: Value) -> Option<Term> {
        match value.opcode()? {
            Opcode::LLVMZExt
                if let Kind::Integer(bits @ ..=SMALL_INDEX_BITS) = value.operand(0).ty().kind() =>
            {
                let modulus = 1 << bits;
                Some(match self.term(value.operand(0)).filter(Term::is_fixed) {
                    Some(signed) => {
                        let positive = sum(signed, Term::Constant(modulus));
                        sum(
                            positive.clone(),
                            times(Term::Quotient([positive, Term::Constant(modulus)].into()), -modulus),
                        )
                    }
                    None => below(Term::Constant(modulus)),
                })
            }
            Opcode::LLVMSRem | Opcode::LLVMURem => self.term(value.operand(1)).map(below),
            Opcode::LLVMAnd => {
                let is_mask = |mask: &Term| mask.is_fixed() && !matches!(mask, Term::Constant(..0));
                let mask =
                    [1, 0].into_iter().find_map(|side| self.term(value.operand(side)).filter(is_mask))?;
                Some(Term::Between([Term::Constant(0), mask].into()))
            }
            _ => None,
        }
    }

    /// Of a loop that counts up or down to a bound.
    fn inner_counter(&mut self, phi: Value) -> Option<Term> {
        let recurrence =
            (phi.function() == self.inference.root).then(|| self.inference.structure.recurrence(phi))??;
        let (start, step, rises) = (
            recurrence.first,
            Some(recurrence.next).filter(|next| next.is_instruction())?,
            !recurrence.falls,
        );
        let widened = [phi, step].into_iter().flat_map(Value::users).filter(|user| user.is_cast());
        let counts: Vec<Value> = [phi, step].into_iter().chain(widened).collect();
        let ends_loop = |block: crate::llvm::BasicBlock| {
            block
                .terminator()
                .condition()
                .filter(|test| test.predicate().is_some() && counts.contains(&test.operand(0)))
        };
        let test = [phi.block(), step.block()].into_iter().find_map(ends_loop)?;
        let excess = match (test.predicate()?, rises) {
            (
                Predicate::LLVMIntSLT | Predicate::LLVMIntULT | Predicate::LLVMIntNE | Predicate::LLVMIntEQ,
                true,
            ) => 1,
            (Predicate::LLVMIntSGT | Predicate::LLVMIntUGT | Predicate::LLVMIntNE, false) => -1,
            (Predicate::LLVMIntSLE | Predicate::LLVMIntULE, true)
            | (Predicate::LLVMIntSGE | Predicate::LLVMIntUGE, false) => 0,
            _ => return None,
        };
        let (first, last) = (self.term(start)?, sum(self.term(test.operand(1))?, Term::Constant(-excess)));
        Some(Term::Between(if rises { [first, last] } else { [last, first] }.into()))
    }
}
