//! Lists all that only the host can run in a region and in the functions that it names, each with its chain of calls.
//!
//! No decision rests on this. Calls through pointers are left out, since their targets are a guess.

use std::fmt::Write as _;

use omr_abi::finding::{Effect, Finding};
use omr_abi::trap::Trap;
use omr_support::message::Reason;
use rustc_hash::FxHashSet;

use super::call_graph::Scope;
use super::traps::{at_line, kind_of};
use crate::llvm::Value;
use crate::queries::display_name;

const LOCKING: &str = "pthread_mutex_lock pthread_mutex_unlock omp_set_lock omp_unset_lock";
const MOST_FINDINGS: usize = 200;
const MOST_IN_WARNING: usize = 10;

/// A function, and the first of the shortest ways to it.
struct Visit {
    function: Value,
    /// The caller's visit, and its call.
    from: Option<(usize, Option<Value>)>,
}

/// A C++ name without its templates' arguments and its parameters, which can fill a screen.
fn without_types(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0usize);
    for letter in name.chars() {
        let is_operator =
            depth == 0 && short.trim_end_matches(['<', '>', '(', '-', '=']).ends_with("operator");
        match letter {
            '<' | '(' | '>' | ')' if is_operator && !(letter == '(' && short.ends_with(['<', '>', '='])) => {
                short.push(letter)
            }
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => short.push(letter),
            _ => {}
        }
    }
    short.trim_end_matches(" const").into()
}

fn chain(visits: &[Visit], last: usize, culprit: Option<Value>) -> Vec<String> {
    let steps = std::iter::successors(Some((last, culprit)), |&(visit, _)| visits[visit].from);
    let step = |(visit, instruction): (usize, Option<Value>)| {
        let function = visits[visit].function;
        let name = match function.name().contains(".omp_") {
            true => "the region".into(),
            false => format!("`{}`", without_types(&display_name(function))),
        };
        name + &instruction.map(at_line).unwrap_or_default()
    };
    let mut chain = Vec::from_iter(steps.map(step));
    // Clang may wrap the region's body in a second function.
    chain.dedup_by(|outer, inner| [outer, inner].iter().all(|step| step.starts_with("the region")));
    chain.reverse();
    chain
}

pub fn in_calls(scope: &mut Scope<'_>, outlined: &str) -> Vec<Finding> {
    let Some(root) = scope.source.module.function(outlined) else { return Vec::new() };
    let (mut visits, mut seen) = (vec![Visit { function: root, from: None }], FxHashSet::from_iter([root]));
    let (mut findings, mut said) = (Vec::new(), FxHashSet::default());
    let mut visited = 0;
    while let Some(&Visit { function, .. }) = visits.get(visited) {
        let (summary, instructions) = (scope.summary(function), function.instructions());
        let mut found = Vec::new();
        let effect = if visited == 0 { Effect::Refusal } else { Effect::Trap };
        found
            .extend(summary.obstacles.iter().map(|(culprit, reason)| (effect, reason.to_string(), *culprit)));
        for (position, trap) in &summary.traps {
            let call = instructions[*position];
            match trap.kind {
                Trap::GuardAcquire => {
                    found.push((Effect::SetUp, "it sets up a `static` variable".into(), Some(call)))
                }
                // These are the rest of that set-up.
                _ if call.calls_any("__cxa_guard_") || call.calls_any("__cxa_atexit") => {}
                // Most become `critical` blocks, and the plan tells of those that do not.
                _ if omr_libcalls::is_listed(LOCKING, &call.callee_name()) => {}
                Trap::Once => found.push((Effect::SetUp, "it runs set-up code once".into(), Some(call))),
                _ => found.push((Effect::Trap, trap.refusal.to_string(), Some(call))),
            }
        }
        let calls = summary.calls.iter().map(|&(position, callee)| (callee, Some(instructions[position])));
        let others = summary.required.iter().chain(&summary.mentioned).map(|&callee| (callee, None));
        for (callee, call) in
            calls.chain(others).filter(|(callee, _)| !callee.is_declaration() && seen.insert(*callee))
        {
            match kind_of(callee) {
                Trap::Once => found.push((Effect::SetUp, "it runs set-up code once".into(), call)),
                _ => visits.push(Visit { function: callee, from: Some((visited, call)) }),
            }
        }
        for (effect, text, culprit) in found {
            let chain = chain(&visits, visited, culprit);
            if said.insert((text.clone(), visited, culprit.filter(|_| visited == 0).map(at_line))) {
                findings.push(Finding { effect, text, chain });
            }
        }
        visited += 1;
    }
    findings.sort_by_key(|finding| finding.effect);
    findings.truncate(MOST_FINDINGS);
    findings
}

/// Makes the reason for a refusal the first finding.
pub fn put_first(findings: &mut Vec<Finding>, reason: &Reason) {
    let text = reason.to_string();
    let known = findings.iter().position(|finding| finding.text == text);
    let chain = known.map(|position| findings.remove(position).chain).unwrap_or_default();
    findings.insert(0, Finding { effect: Effect::Refusal, text, chain });
}

/// For the warning about a refused region: its reason, and what else would then stand in the way.
pub fn summarise(findings: &[Finding]) -> String {
    let mut texts = FxHashSet::default();
    let obstacles =
        findings.iter().filter(|finding| finding.effect <= Effect::Trap && texts.insert(&finding.text));
    let (obstacles, mut text) = (Vec::from_iter(obstacles), String::new());
    for (index, finding) in obstacles.iter().take(MOST_IN_WARNING).enumerate() {
        text += match finding.effect {
            _ if index == 0 => "",
            Effect::Refusal => "\n  also: ",
            _ => "\n  also, a task would run on the host if it got here: ",
        };
        text += &finding.text;
        if !finding.chain.is_empty() && finding.chain != ["the region"] {
            let _ = write!(text, "\n    in {}", finding.chain_text());
        }
    }
    if obstacles.len() > MOST_IN_WARNING {
        let _ = write!(text, "\n  `omr explain` lists {} more", obstacles.len() - MOST_IN_WARNING);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::without_types;

    #[test]
    fn a_name_keeps_its_scopes_and_its_operator() {
        assert_eq!(
            without_types("Eigen::LLT<Eigen::Matrix<double, 3>, 1>::solve(int, char (*)(int)) const"),
            "Eigen::LLT::solve"
        );
        assert_eq!(without_types("Log::operator<<(double)"), "Log::operator<<");
        assert_eq!(without_types("Step<int>::operator()(int)"), "Step::operator()");
    }
}
