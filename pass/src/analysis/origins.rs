//! What the code outside a region shows of the variables that the region names.
//!
//! Inside the region, two pointers that look different may be equal. That cannot be so for a variable whose address the
//! program never hands on: if it is only loaded from, stored to, and passed to functions that do no more, then no
//! pointer in memory holds its address. Such a variable is *confined*. The walk below follows every use of the address,
//! and takes any use that it does not know, or a walk that grows too long, for an escape.

use omr_libcalls::Call;
use rustc_hash::{FxHashMap, FxHashSet};

use super::external::External;
use crate::llvm::{Module, Opcode, Value};
use crate::openmp::{self, Construct};
use crate::queries::UNIT_SUFFIX;

const MOST_USES: usize = 4_000;
/// These are places among the program's variables, and not variables themselves.
const LINKER_SYMBOLS: &str = "__start_* __stop_* __data_start data_start _edata edata __bss_start _end end";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Reached by its own name alone.
    Confined,
    /// A variable, and so apart from every other, but pointers may lead to it.
    Named,
    /// Any shared memory.
    Anywhere,
}

/// By the region's own parameters and globals. Any other is [`Origin::Anywhere`].
#[derive(Default)]
pub struct Origins(FxHashMap<Value, Origin>);

impl Origins {
    /// `copy` holds `root`, a copy of `original`, which is in `source`.
    pub fn find(source: &Module, original: Value, copy: &Module, root: Value) -> Self {
        let of_global = |variable: Value| {
            if omr_libcalls::is_listed(LINKER_SYMBOLS, &variable.name()) {
                return (variable, Origin::Anywhere);
            }
            // The linker's symbols lead to what is in a section of its own.
            let is_static = |own: &Value| {
                (own.is_local() || own.name().contains(UNIT_SUFFIX)) && own.section().is_empty()
            };
            let own = source.global(&variable.name()).filter(is_static);
            (
                variable,
                if own.is_some_and(|own| is_confined(own, original, None)) {
                    Origin::Confined
                } else {
                    Origin::Named
                },
            )
        };
        let forks = original.users();
        let of_argument = |(index, parameter): (usize, Value)| {
            let position = index + openmp::FORK_FUNCTION + 1;
            let passed = |fork: &Value| {
                let is_fork = Construct::of(*fork) == Some(Construct::Fork);
                is_fork
                    .then(|| fork.arguments().get(position).copied())?
                    .filter(|passed| passed.is(Opcode::LLVMAlloca))
            };
            let origin = match forks.iter().map(passed).collect::<Option<Vec<_>>>() {
                Some(all) if all.iter().all(|&variable| is_confined(variable, original, Some(position))) => {
                    Origin::Confined
                }
                Some(_) if forks.iter().all(|&fork| is_passed_once(fork, position)) => Origin::Named,
                _ => Origin::Anywhere,
            };
            log::debug!("argument `{}` is {origin:?}", parameter.name());
            (parameter, origin)
        };
        let arguments = root.parameters().into_iter().skip(openmp::THREAD_PARAMETERS).enumerate();
        Self(copy.variables().into_iter().map(of_global).chain(arguments.map(of_argument)).collect())
    }

    pub fn of(&self, variable: Value) -> Origin {
        self.0.get(&variable).copied().unwrap_or(Origin::Anywhere)
    }
}

fn is_passed_once(fork: Value, position: usize) -> bool {
    fork.arguments().into_iter().filter(|&argument| argument == fork.operand(position)).count() == 1
}

/// The fork of `region` may be given the variable itself at `position`, and its address in no other way.
fn is_confined(variable: Value, region: Value, position: Option<usize>) -> bool {
    let (mut waiting, mut seen, mut uses) = (vec![variable], FxHashSet::default(), 0);
    while let Some(address) = waiting.pop() {
        if !seen.insert(address) {
            continue;
        }
        for user in address.users() {
            uses += 1;
            let enters_region =
                Construct::of(user) == Some(Construct::Fork) && user.operand(openmp::FORK_FUNCTION) == region;
            let is_own_argument = |position| {
                address == variable && user.operand(position) == variable && is_passed_once(user, position)
            };
            match copies_of(address, user) {
                Some(copies)
                    if uses <= MOST_USES && (!enters_region || position.is_some_and(is_own_argument)) =>
                {
                    waiting.extend(copies)
                }
                _ => return false,
            }
        }
    }
    true
}

/// The values that hold an address once `user` has used it. `None` if it may go anywhere.
fn copies_of(address: Value, user: Value) -> Option<Vec<Value>> {
    use Opcode::*;
    match user.opcode()? {
        LLVMLoad | LLVMICmp => Some(Vec::new()),
        LLVMGetElementPtr | LLVMPHI | LLVMSelect => Some(vec![user]),
        LLVMStore if user.operand(0) != address => Some(Vec::new()),
        // Unoptimised code keeps each pointer in a local variable.
        LLVMStore => loads_of_local(user.operand(1)),
        LLVMAtomicRMW | LLVMAtomicCmpXchg => (!user.operands()[1..].contains(&address)).then(Vec::new),
        LLVMCall | LLVMInvoke => {
            let (callee, arguments) = (user.callee()?, user.arguments());
            match External::of(callee) {
                None => parameters_for(address, callee, &arguments, 0),
                Some(External::OpenMp(Construct::Fork)) => parameters_for(
                    address,
                    arguments[openmp::FORK_FUNCTION],
                    &arguments[openmp::FORK_FUNCTION + 1..],
                    openmp::THREAD_PARAMETERS,
                ),
                Some(External::Intrinsic) => {
                    omr_libcalls::is_listed("llvm.mem* llvm.lifetime.*", &callee.name()).then(Vec::new)
                }
                Some(External::Library(Call::Print { .. } | Call::PrintStandard)) => Some(Vec::new()),
                Some(_) => None,
            }
        }
        _ => None,
    }
}

/// `None` unless the slot is a local variable whose own address is not taken.
fn loads_of_local(slot: Value) -> Option<Vec<Value>> {
    let (loads, others): (Vec<Value>, Vec<Value>) =
        slot.users().into_iter().partition(|user| user.is(Opcode::LLVMLoad));
    let keeps_address = |user: &Value| {
        user.is(Opcode::LLVMStore) && user.operand(0) != slot || user.calls_any("llvm.lifetime")
    };
    (slot.is(Opcode::LLVMAlloca)
        && others.iter().all(keeps_address)
        && loads.iter().all(|load| load.ty().is_pointer()))
    .then_some(loads)
}

fn parameters_for(address: Value, callee: Value, arguments: &[Value], skipped: usize) -> Option<Vec<Value>> {
    let is_final = callee.is_function()
        && !callee.is_declaration()
        && callee.linkage() != crate::llvm::Linkage::LLVMWeakAnyLinkage;
    let parameters = is_final.then(|| callee.parameters())?;
    let positions = arguments.iter().enumerate().filter(|&(_, &argument)| argument == address);
    positions
        .map(|(index, _)| {
            parameters.get(index + skipped).copied().filter(|parameter| parameter.ty().is_pointer())
        })
        .collect()
}
