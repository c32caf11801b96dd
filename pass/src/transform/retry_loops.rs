//! Turns clang's loops around `cmpxchg` into critical sections, and back again wherever they still run.

use omr_abi::symbols::proof;

use crate::llvm::{BasicBlock, Builder, Module, Opcode, Value};
use crate::openmp::Construct;

const WAS_EXCHANGE: &str = "omr.was_exchange";

/// Puts a critical section from before `first` to before `after`, and returns its two calls.
pub fn make_critical(module: &Module, first: Value, after: Value) -> [Value; 2] {
    [(Construct::Critical, first), (Construct::CriticalEnd, after)]
        .map(|(construct, place)| lock_call(module, construct, module.pointer().zero(), place))
}

/// Inserts the call that begins or ends a critical section. One whose lock is null needs none.
pub fn lock_call(module: &Module, construct: Construct, lock: Value, before: Value) -> Value {
    let name = if construct == Construct::Critical { "__kmpc_critical" } else { "__kmpc_end_critical" };
    Builder::before(module, before)
        .call_void(name, &[module.pointer().zero(), module.integer(32).zero(), lock])
}

/// Clang makes a loop around `cmpxchg` of an update that the CPU lacks. That becomes a critical section.
/// Returns whether there was one.
pub fn replace_retry_loops(module: &Module) -> bool {
    let exchanges = module
        .defined_functions()
        .into_iter()
        .flat_map(Value::instructions)
        .filter(|instruction| instruction.is(Opcode::LLVMAtomicCmpXchg));
    let mut changed = false;
    for exchange in exchanges.collect::<Vec<_>>() {
        let (pointer, expected, block) = (exchange.operand(0), exchange.operand(1), exchange.block());
        let is_first_read = |value: &Value| {
            value.is(Opcode::LLVMLoad)
                && value.is_atomic()
                && value.operand(0) == pointer
                && value.users().len() == 1
        };
        let first_read = expected
            .is(Opcode::LLVMPHI)
            .then(|| expected.incoming().into_iter().map(|(value, _)| value).find(is_first_read))
            .flatten();
        let starts_from_read =
            |(value, from): (Value, BasicBlock)| from == block || Some(value) == first_read;
        let is_simple_loop = first_read.is_some()
            && expected.incoming().into_iter().all(starts_from_read)
            && ends_on_success(exchange)
            && exchange.users().iter().all(|user| user.is(Opcode::LLVMExtractValue));
        let Some(first_read) = first_read.filter(|_| is_simple_loop && expected.block() == block) else {
            continue;
        };

        let start = block
            .instructions()
            .into_iter()
            .find(|instruction| !instruction.is(Opcode::LLVMPHI))
            .unwrap_or(exchange);
        let [begin, end] = make_critical(module, start, exchange);
        first_read.make_plain();
        expected.replace_with(first_read);
        expected.erase();
        first_read.move_before(begin.next().unwrap_or(end));
        let store = Builder::before(module, end).store(exchange.operand(2), pointer);
        store.set_alignment(exchange.alignment());
        store.set_metadata(WAS_EXCHANGE, module.metadata_node(&[]));
        for part in exchange.users() {
            part.replace_with(if part.first_index() == 0 { first_read } else { part.ty().constant(1) });
            part.erase();
        }
        exchange.erase();
        changed = true;
    }
    changed
}

/// Whether its block is repeated if it fails, and only then. One round that succeeds is then a way for the loop to run.
fn ends_on_success(exchange: Value) -> bool {
    let block = exchange.block();
    let has_succeeded = |test: Value| {
        test.is(Opcode::LLVMExtractValue) && test.operand(0) == exchange && test.first_index() == 1
    };
    block.terminator().condition().is_some_and(has_succeeded)
        && matches!(block.successors()[..], [onward, again] if onward != block && again == block)
}

/// Makes such sections atomic again, for other threads.
pub fn restore_retry_loops(module: &Module) {
    let stores = module
        .defined_functions()
        .into_iter()
        .flat_map(Value::instructions)
        .filter(|store| store.metadata(WAS_EXCHANGE).is_some());
    for store in stores.collect::<Vec<_>>() {
        let mut earlier = std::iter::successors(store.previous(), |instruction| instruction.previous());
        let load = earlier.find(|load| {
            load.is(Opcode::LLVMLoad)
                && load.operand(0) == store.operand(1)
                && load.ty() == store.operand(0).ty()
        });
        let Some((load, after)) = load.zip(store.next()) else { continue };
        load.split_before();
        after.split_before();
        let (block, has_stored) =
            (load.block(), Builder::before(module, store).exchange(store.operand(1), load, store.operand(0)));
        if let Some(proof) = store.metadata(proof::KEY) {
            has_stored.operand(0).set_metadata(proof::KEY, module.metadata_node(&proof));
        }
        store.erase();
        block.terminator().erase();
        Builder::at_end(module, block).branch(has_stored, after.block(), block);
    }
}
