//! The signatures by which calls through pointers are matched to functions.

use omr_libcalls::is_listed;
use rustc_hash::FxHashMap;

use crate::analysis::external::is_indirect;
use crate::analysis::traps::is_trapped;
use crate::llvm::{Module, Type, Value};

/// Numbers the signatures of a module's calls through pointers, from one.
pub struct Signatures(FxHashMap<Type, u32>);

impl Signatures {
    pub fn of_calls_in(module: &Module) -> Self {
        let mut numbers = FxHashMap::default();
        for call in module
            .defined_functions()
            .into_iter()
            .flat_map(Value::instructions)
            .filter(|&call| is_indirect(call) && !is_trapped(call))
        {
            let next = numbers.len() as u32 + 1;
            numbers.entry(call.call_type().without_variadic()).or_insert(next);
        }
        Self(numbers)
    }

    /// Of a function that a pointer may lead to. It is zero if any call may be meant to reach it, after a cast.
    pub fn of_function(&self, function: Value) -> u32 {
        let runs_it = |user: &Value| {
            user.callee() == Some(function) && !user.arguments().contains(&function)
                || is_listed("__cxa_throw qsort bsearch", &user.callee_name())
        };
        match self.number(function.value_type()) {
            0 if function.users().iter().all(runs_it) => u32::MAX,
            number => number,
        }
    }

    /// Zero for a function type that no call has.
    pub fn number(&self, ty: Type) -> u32 {
        self.0.get(&ty.without_variadic()).copied().unwrap_or(0)
    }
}
