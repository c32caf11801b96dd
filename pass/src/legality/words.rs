//! Liberty: merging workers' changes byte by byte.
//!
//! A worker returns the bytes that differ, not those that were written. If two iterations store 5 and 0x90000 in one
//! `int` that held zero, each changes a different byte, and merging both gives a number that nobody wrote. So the host
//! must know which neighbouring bytes were written as one word, and call that a conflict.
//!
//! Every store is at least as wide as the region's narrowest, which the host is told. A wider one is watched, unless
//! each iteration has an element of its own there.

use omr_abi::bundle::Word;
use omr_abi::footprint::Term;
use rustc_hash::FxHashMap;

use crate::analysis::access::word_written;
use crate::analysis::footprints;
use crate::analysis::points_to::{Access, Manner};
use crate::llvm::{Module, Value};

/// Stands for a factor that is only known at run time, such as the length of a row.
const LONG_ROW: i64 = 1 << 20;

/// Returns the narrowest aligned store's size, and the stores to watch. `shared` are the task's plain accesses.
pub fn decide(module: &Module, root: Value, shared: &[&Access]) -> (u8, FxHashMap<*const Access, Word>) {
    let writes = shared.iter().filter(|access| access.writes && access.manner == Manner::Plain);
    let words: Vec<(&Access, Word)> = writes
        .map(|&access| {
            let (bytes, is_aligned) = word_written(access.instruction, access.size);
            (access, Word { bytes, is_aligned })
        })
        .collect();
    let narrowest =
        words.iter().map(|(_, word)| if word.is_aligned { word.bytes } else { 1 }).min().unwrap_or(1);
    let inference = footprints::inference(module, root);
    let is_own_element = |access: &Access| {
        let Some((address, bytes)) = inference.whole(access.pointer).zip(access.size.fixed()) else {
            return false;
        };
        let least = if address.has(&|term| matches!(term, Term::Between(_))) { bytes + 1 } else { bytes };
        stride(&address).is_some_and(|stride| stride.unsigned_abs() >= least)
    };
    let wide = words.into_iter().filter(|(access, word)| word.bytes > narrowest && !is_own_element(access));
    (narrowest, wide.map(|(access, word)| (std::ptr::from_ref(access), word)).collect())
}

/// How far an address moves from one iteration to the next, if it moves evenly.
pub fn stride(term: &Term) -> Option<i64> {
    let moves = |term: &Term| term.has(&|part| *part == Term::Iteration);
    let factor = |term: &Term| {
        if let Term::Constant(number) = term { Some(*number) } else { term.is_fixed().then_some(LONG_ROW) }
    };
    match term {
        _ if !moves(term) => Some(0),
        Term::Iteration => Some(1),
        Term::Sum(parts) => Some(stride(&parts[0])?.saturating_add(stride(&parts[1])?)),
        Term::Product(parts) => {
            let [moving, other] =
                if moves(&parts[0]) { [&parts[0], &parts[1]] } else { [&parts[1], &parts[0]] };
            Some(stride(moving)?.saturating_mul(factor(other)?))
        }
        // A narrower index wraps round within any long loop.
        Term::Narrowed(part, 4..) => stride(part),
        _ => None,
    }
}
