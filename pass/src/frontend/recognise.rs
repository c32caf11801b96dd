//! Finds tagged regions. A source marker becomes `!omr.mapreduce !{file, line, column}` on its fork call.
//!
//! The marker is `__builtin_annotation(threads, "omr.mapreduce [LINES_BACK COLUMN [implied]]")` in a `num_threads` clause.
//! Before it, each clause item may have a pair: `"omr.input NAME"` or `"omr.output NAME"` on its address, and
//! `"omr.bytes"` on its size.

use std::collections::HashMap;

use omr_abi::bundle::Place;

use crate::llvm::{Module, Value};
use crate::openmp::{Construct, FORK, FORK_FUNCTION};

pub const TAG: &str = "omr.mapreduce";
/// On an outlined function: the names of the clause items whose size is given.
pub const CLAUSES: &str = "omr-clauses";
/// On an outlined function whose directive has a `num_threads` clause of the user's.
pub const FIXED_TEAM: &str = "omr-fixed-team";
/// On an outlined function that only `-fomr-all` has tagged.
pub const IMPLIED: &str = "omr-implied";
const ANNOTATIONS: [&str; 2] = ["llvm.annotation.i32.p0", "llvm.annotation.i64.p0"];

pub struct Hint {
    pub name: String,
    pub is_input: bool,
    pub address: Value,
    pub bytes: Value,
}

pub struct Tagged {
    pub fork: Value,
    /// Its id is not yet set.
    pub place: Place,
    pub hints: Vec<Hint>,
    /// The calls that pass `num_threads` and `proc_bind` to the fork.
    pub clauses: Vec<Value>,
}

impl Tagged {
    /// The name of the function that the fork runs. Empty if it is only known at run time.
    pub fn outlined(&self) -> String {
        Some(self.fork.operand(FORK_FUNCTION))
            .filter(|outlined| outlined.is_function())
            .map(Value::name)
            .unwrap_or_default()
    }
}

/// In the order of the module. Also removes the markers.
pub fn recognise(module: &Module) -> Vec<Tagged> {
    let calls = ANNOTATIONS.iter().chain(&[FORK]).flat_map(|name| module.calls_of(name));
    let callers: std::collections::HashSet<Value> = calls.map(Value::function).collect();
    let functions = if callers.is_empty() { Vec::new() } else { module.functions() };
    functions
        .into_iter()
        .filter(|function| callers.contains(function))
        .flat_map(|function| in_function(module, function))
        .collect()
}

fn in_function(module: &Module, function: Value) -> Vec<Tagged> {
    let (mut hints, mut hints_by_fork) = (Vec::<Hint>::new(), HashMap::new());
    for call in
        function.instructions().into_iter().filter(|call| ANNOTATIONS.contains(&call.callee_name().as_str()))
    {
        let (value, text) = (call.operand(0), call.operand(1).text().unwrap_or_default());
        match text.split_once(' ').unwrap_or((&text, "")) {
            (kind @ ("omr.input" | "omr.output"), name) => {
                hints.push(Hint {
                    name: name.into(),
                    is_input: kind == "omr.input",
                    address: value,
                    bytes: value.ty().zero(),
                });
            }
            ("omr.bytes", _) => hints.last_mut().into_iter().for_each(|hint| hint.bytes = value),
            (TAG, position) => {
                let hints = std::mem::take(&mut hints);
                // With `if(0)` there is no fork.
                if let Some(fork) = following_fork(call) {
                    fork.set_metadata(TAG, tag_node(module, call, position));
                    let sized = hints.iter().filter(|hint| hint.bytes.integer() != Some(0));
                    let names: Vec<&str> = sized.map(|hint| hint.name.as_str()).collect();
                    if fork.operand(FORK_FUNCTION).is_function() && !names.is_empty() {
                        fork.operand(FORK_FUNCTION).set_attribute(CLAUSES, &names.join(","));
                    }
                    if fork.operand(FORK_FUNCTION).is_function() && value.integer() != Some(0) {
                        fork.operand(FORK_FUNCTION).set_attribute(FIXED_TEAM, "");
                    }
                    if fork.operand(FORK_FUNCTION).is_function() && position.ends_with(" implied") {
                        fork.operand(FORK_FUNCTION).set_attribute(IMPLIED, "");
                    }
                    hints_by_fork.insert(fork, hints);
                }
            }
            _ => continue,
        }
        call.replace_with(value);
        call.erase();
    }
    let tagged = |fork: Value| {
        let place = place(module, fork, &fork.metadata(TAG)?);
        Some(Tagged {
            fork,
            place,
            hints: hints_by_fork.remove(&fork).unwrap_or_default(),
            clauses: preceding_clauses(fork),
        })
    };
    Construct::Fork.among(&function.instructions()).into_iter().filter_map(tagged).collect()
}

fn tag_node(module: &Module, marker: Value, position: &str) -> Value {
    let mut numbers = position.split(' ').map(|number| number.parse::<i64>().ok());
    let (lines_back, column) = (numbers.next().flatten().unwrap_or(0), numbers.next().flatten().unwrap_or(1));
    let line = marker.operand(3).integer().unwrap_or(0) - lines_back;
    let number = |number: i64| module.integer(32).constant(number as u64);
    module.metadata_node(&[
        module.metadata_text(&marker.operand(2).text().unwrap_or_default()),
        number(line),
        number(column),
    ])
}

/// A front end may attach an empty node.
fn place(module: &Module, fork: Value, node: &[Value]) -> Place {
    let number =
        |index: usize| node.get(index).and_then(|number| number.integer()).map(|number| number as u32);
    let given = || Some((node.first()?.text()?, number(1)?, number(2).unwrap_or(1)));
    let (file, line, column) =
        given().or_else(|| fork.debug_location()).unwrap_or_else(|| (module.source_file(), 0, 0));
    Place { id: String::new(), file, line, column }
}

fn is_serialized(instruction: Value) -> bool {
    instruction.callee_name().ends_with("serialized_parallel")
}

/// The first fork that control reaches from the marker, past the evaluation of the other clauses.
fn following_fork(marker: Value) -> Option<Value> {
    let ends_search = |instruction: &Value| {
        Construct::of(*instruction) == Some(Construct::Fork) || is_serialized(*instruction)
    };
    let in_own_block = marker.following().find(ends_search);
    let is_fork = |found: &Value| !is_serialized(*found);
    if in_own_block.is_some() {
        return in_own_block.filter(is_fork);
    }
    let first_in = |block: crate::llvm::BasicBlock| block.instructions().into_iter().find(ends_search);
    let next = |block| if first_in(block).is_some() { Vec::new() } else { block.successors() };
    crate::llvm::reachable(marker.block().successors(), next)
        .as_slice()
        .iter()
        .filter_map(|&block| first_in(block))
        .find(is_fork)
}

pub fn preceding_clauses(fork: Value) -> Vec<Value> {
    let (mut clauses, mut seen, mut waiting) = (Vec::new(), std::collections::HashSet::new(), vec![fork]);
    while let Some(instruction) = waiting.pop() {
        let before = instruction.previous().map_or_else(
            || instruction.block().predecessors().into_iter().map(|block| block.terminator()).collect(),
            |previous| vec![previous],
        );
        for earlier in before.into_iter().filter(|&earlier| seen.insert(earlier) && !is_serialized(earlier)) {
            match Construct::of(earlier) {
                Some(Construct::Fork) => continue,
                Some(Construct::ForkClause) => clauses.push(earlier),
                _ => {}
            }
            waiting.push(earlier);
        }
    }
    clauses
}
