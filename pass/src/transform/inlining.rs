//! Inlines calls, so that the analyses, which know each function only once, can tell its callers' pointers apart.

use std::collections::{HashMap, HashSet};

use crate::analysis::streams::is_manipulator;
use crate::llvm::{Module, Value};

/// On a function that is not to be inlined yet.
pub const KEPT_DESTRUCTOR: &str = "omr-kept-destructor";
/// Accessors and iterators are smaller than this.
pub const SMALL_INSTRUCTIONS: usize = 40;
/// Where pointers must be told apart, inlining goes on until the region has this size.
pub const MOST_INSTRUCTIONS: usize = 8_000;
const MOST_DEPTH: usize = 24;

/// The same at every optimisation level, since the split depends on what is inlined.
pub fn size(function: Value) -> usize {
    function
        .instructions()
        .into_iter()
        .filter(|instruction| !instruction.callee().is_some_and(Value::is_intrinsic))
        .count()
}

/// With those that call them directly.
pub fn functions_containing(module: &Module, is_wanted: impl Fn(Value) -> bool) -> HashSet<Value> {
    let mut waiting: Vec<Value> = module
        .defined_functions()
        .into_iter()
        .filter(|function| function.instructions().into_iter().any(&is_wanted))
        .collect();
    let mut found = HashSet::new();
    while let Some(function) = waiting.pop() {
        if found.insert(function) {
            waiting.extend(function.calls().into_iter().map(Value::function));
        }
    }
    found
}

/// The functions that some others may reach by name.
struct CallOrder {
    callees_first: Vec<Value>,
    /// Those that may call themselves.
    recursive: HashSet<Value>,
}

impl CallOrder {
    fn from(mut all: Vec<Value>) -> Self {
        let mut calls = petgraph::graphmap::DiGraphMap::<usize, ()>::new();
        let mut numbers: HashMap<Value, usize> = all.iter().copied().zip(0..).collect();
        let mut caller = 0;
        while let Some(&function) = all.get(caller) {
            calls.add_node(caller);
            for callee in function.instructions().into_iter().filter_map(Value::callee) {
                let number = *numbers.entry(callee).or_insert_with(|| {
                    all.push(callee);
                    all.len() - 1
                });
                calls.add_edge(caller, number, ());
            }
            caller += 1;
        }
        let circles = petgraph::algo::kosaraju_scc(&calls);
        let is_recursive =
            |circle: &&Vec<usize>| circle.len() > 1 || calls.contains_edge(circle[0], circle[0]);
        Self {
            callees_first: circles.iter().flatten().map(|&number| all[number]).collect(),
            recursive: circles.iter().filter(is_recursive).flatten().map(|&number| all[number]).collect(),
        }
    }

    fn inline(&self, caller: Value, most_instructions: usize, is_wanted: impl Fn(Value) -> bool) {
        let mut verdicts = HashMap::new();
        for _ in 0..MOST_DEPTH {
            let (mut total, mut changed) = (size(caller), false);
            // Inlining may delete other instructions, so the calls are picked out first.
            for call in Vec::from_iter(caller.instructions().into_iter().filter(|step| step.is_call())) {
                let Some(callee) = call
                    .callee()
                    .filter(|callee| !callee.is_declaration() && callee.value_type() == call.call_type())
                else {
                    continue;
                };
                let added = *verdicts.entry(callee).or_insert_with(|| {
                    let must_stay = callee.value_type().is_variadic()
                        || callee.attribute(KEPT_DESTRUCTOR).is_some()
                        || self.recursive.contains(&callee)
                        || is_manipulator(callee);
                    (is_wanted(callee) && !must_stay).then(|| size(callee))
                });
                if let Some(added) = added.filter(|added| total + added <= most_instructions)
                    && call.inline()
                {
                    (total, changed) = (total + added, true);
                }
            }
            if !changed {
                break;
            }
        }
    }
}

pub fn inline(root: Value, most_instructions: usize, is_wanted: impl Fn(Value) -> bool) {
    CallOrder::from(vec![root]).inline(root, most_instructions, is_wanted);
}

/// Inlines the small functions wherever they are called, except in clang's own functions, whose idioms are read later.
pub fn inline_accessors(module: &Module) {
    let order = CallOrder::from(module.defined_functions());
    let is_own = |function: Value| !function.is_declaration() && !function.name().contains(".omp");
    for &caller in order.callees_first.iter().filter(|&&caller| is_own(caller)) {
        order.inline(caller, MOST_INSTRUCTIONS, |callee| size(callee) <= SMALL_INSTRUCTIONS);
    }
}
