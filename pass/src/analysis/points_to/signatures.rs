//! The signatures by which calls through pointers are matched to functions.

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

    /// Zero for a function type that no call has.
    pub fn number(&self, ty: Type) -> u32 {
        self.0.get(&ty.without_variadic()).copied().unwrap_or(0)
    }
}
