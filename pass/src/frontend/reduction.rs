//! The private variables of a reduction, read from the list that clang gives libomp.

use omr_support::message::{Number, Reason};

use crate::llvm::{Opcode, Value};
use crate::openmp;

/// On clang's reduction function, once only the runtime calls it, with its own copies of partial results.
pub const FOLDS_PARTIALS: &str = "omr-folds-partials";

pub struct Reduction {
    pub list: Value,
    /// Their `alloca`s.
    pub items: Vec<Value>,
    pub combine: Value,
    /// The one that libomp may take while it changes the original variables.
    pub lock: Value,
}

fn base(pointer: Value) -> Value {
    if pointer.is(Opcode::LLVMGetElementPtr) { base(pointer.operand(0)) } else { pointer }
}

/// Those in the function of the reduction's call.
pub fn stores_to_items(call: Value) -> Vec<Value> {
    let items = Reduction::of(call).map(|reduction| reduction.items).unwrap_or_default();
    let is_wanted = |store: &Value| store.is(Opcode::LLVMStore) && items.contains(&base(store.operand(1)));
    call.function().instructions().into_iter().filter(is_wanted).collect()
}

impl Reduction {
    pub fn of(call: Value) -> Result<Self, Reason> {
        let (list, combine) = (call.operand(openmp::REDUCE_LIST), call.operand(openmp::REDUCE_FUNCTION));
        let stores = call
            .function()
            .instructions()
            .into_iter()
            .filter(|store| store.is(Opcode::LLVMStore) && base(store.operand(1)) == list);
        // The length of a section stands in the list too, as a pointer.
        let is_length =
            |value: &Value| value.is(Opcode::LLVMIntToPtr) || (value.is_constant() && !value.is_global());
        let items: Vec<Value> =
            stores.map(|store| store.operand(0)).filter(|value| !is_length(value)).map(base).collect();
        if !combine.is_function() || !items.iter().chain([&list]).all(|item| item.is(Opcode::LLVMAlloca)) {
            return Err(Number::REDUCTION.because("a reduction's private copy is not on the stack; remove its `allocate` clause or `task` modifier"));
        }
        Ok(Self { list, items, combine, lock: call.operand(openmp::REDUCE_FUNCTION + 1) })
    }
}
