//! Replaces a region's fork with calls of the runtime. The fork stays, as the fallback.

use omr_abi::symbols;

use crate::frontend::recognise::Tagged;
use crate::llvm::{Builder, Module, Predicate, Value};
use crate::openmp::FORK_FUNCTION;

pub fn rewrite(module: &Module, tagged: &Tagged, descriptor: Value) {
    let fork = tagged.fork;
    let number = |count: usize| module.integer(64).constant(count as u64);
    let builder = Builder::before(module, fork);
    let arguments: Vec<Value> =
        fork.arguments()[FORK_FUNCTION + 1..].iter().map(|&argument| builder.word(argument, false)).collect();
    let hint = |hint: &crate::frontend::recognise::Hint| {
        [module.add_text(&hint.name), hint.address, hint.bytes, number(hint.is_input.into())]
    };
    let hints: Vec<Value> = tagged.hints.iter().flat_map(hint).collect();
    let threads = tagged.clauses.iter().find(|clause| clause.callee_name().ends_with("num_threads"));
    let threads = threads.map_or(module.integer(32).zero(), |clause| clause.operand(2));

    let inputs = [
        descriptor,
        builder.pack(&arguments),
        number(arguments.len()),
        builder.pack(&hints),
        number(tagged.hints.len()),
        threads,
    ];
    let entry = builder.call_named(symbols::PUSH_INPUT, module.pointer(), &inputs);
    builder.call_void(symbols::TRIGGER_AND_WAIT, &[entry]);
    let is_done = builder.call_named(symbols::RETRIEVE_OUTPUT, module.integer(8), &[entry]);
    let is_done = builder.compare(Predicate::LLVMIntNE, is_done, is_done.ty().zero());
    let finish = Builder::before(module, fork.next().unwrap_or(fork)).call_void(symbols::FINISH, &[entry]);

    let before = fork.block();
    fork.split_before();
    finish.split_before();
    before.terminator().erase();
    Builder::at_end(module, before).branch(is_done, finish.block(), fork.block());
    // libomp would keep them for the program's next region.
    tagged.clauses.iter().for_each(|clause| clause.move_before(fork));
}
