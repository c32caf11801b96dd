//! What libstdc++'s own code does to strings, trees, lists and streams, for the regions that must follow it.

use omr_libcalls::is_listed;

use super::external::External;
use crate::llvm::{BasicBlock, Kind, Value};

const MEMBER: &str = "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";
/// They return a new string through their first argument.
const MAKERS: &str = "_ZStplIcSt11char_traitsIcESaIcEENSt7__cxx11* _ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6substrE* \
    _ZNKSt7__cxx1115basic_stringbufIcSt11char_traitsIcESaIcEE3strEv _ZNKSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEE3strEv \
    _ZNKSt7__cxx1119basic_?stringstreamIcSt11char_traitsIcESaIcEE3strEv";
/// They fill their second argument.
const READERS: &str = "_ZSt7getlineIcSt11char_traitsIcESaIcEERSt13basic_istreamIT_T0_ES7_RNSt7__cxx11* \
    _ZStrsIcSt11char_traitsIcESaIcEERSt13basic_istreamIT_T0_ES7_RNSt7__cxx11*";
/// Members that are not `const`, but change nothing.
const ACCESSORS: &str = "ixEm 2atEm 4dataEv 5beginEv 3endEv 6rbeginEv 4rendEv 5frontEv 4backEv 13_M_local_dataEv \
    17_M_use_local_dataEv 16_M_get_allocatorEv 10_S_compareEmm";
/// Members that work on plain characters, or on a string that is not whole yet.
const PARTS: &str = "7_M_dataEPc 9_M_lengthEm 11_M_capacityEm 13_M_set_lengthEm 12_Alloc_hider* 7_S_copy* 7_S_move* 9_S_assign* \
    13_S_copy_chars* 15_M_replace_cold* 17_M_init_local_bufEv";
const PRINTERS: &str = "_ZNSolsE* _ZNSo9_M_insert* _ZNSo3putEc _ZNSo5writeE* _ZNSo5flushEv _ZSt16__ostream_insertIc* _ZStlsI* \
    _ZSt4endlIc* _ZSt5flushIc*";

/// On a call in a `critical` block, whose first argument is a variable that the block destroys.
pub const ENDS_LIFE: &str = "omr.ends_life";

/// The numbers are the positions of arguments.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Nothing,
    /// Of the strings that it changes, those that exist before the call and those that exist afterwards.
    Strings {
        before: &'static [usize],
        after: &'static [usize],
    },
    /// Makes the first string from the characters of the second.
    MovesString,
    /// Returns room for characters, whose capacity the second argument points to.
    Characters,
    InsertsNode,
    ErasesNode,
    /// Changes these nodes of a list, and their neighbours.
    Relinks(&'static [usize]),
    /// Writes so many bytes at its first argument.
    Fields(u64),
    Prints,
}

impl Change {
    /// `None` for any other call, whose writes cannot be followed.
    pub fn of(call: Value) -> Option<Self> {
        matches!(External::called_by(call)?, External::Library(_))
            .then(|| Self::named(&call.callee_name()))?
    }

    pub fn named(name: &str) -> Option<Self> {
        let strings = |before, after| Self::Strings { before, after };
        Some(match name.strip_prefix(MEMBER) {
            Some(member) if is_listed(ACCESSORS, member) => Self::Nothing,
            Some(member) if is_listed(PARTS, member) => return None,
            Some("9_M_createERmm") => Self::Characters,
            Some(member) if is_listed("C?EOS4_*", member) => Self::MovesString,
            Some(member)
                if is_listed("C1* C2* 12_M_construct* 18_M_construct_aux* 20_M_construct_aux*", member) =>
            {
                strings(&[], &[0])
            }
            Some(member) if is_listed("D?Ev 10_M_disposeEv 10_M_destroyEm", member) => strings(&[0], &[]),
            Some(member) if is_listed("4swapE* aSEOS4_ 6assignEOS4_", member) => strings(&[0, 1], &[0, 1]),
            Some(_) => strings(&[0], &[0]),
            None if is_listed(MAKERS, name) => strings(&[], &[0]),
            None if is_listed(READERS, name) => strings(&[1], &[1]),
            None if is_listed("_ZSt29_Rb_tree_insert_and_rebalance*", name) => Self::InsertsNode,
            None if is_listed("_ZSt28_Rb_tree_rebalance_for_erase*", name) => Self::ErasesNode,
            None if is_listed("_ZNKSt8__detail20_Prime_rehash_policy*", name) => Self::Fields(16),
            // As far as its error bits.
            None if is_listed(
                "_ZNSt9basic_iosIcSt11char_traitsIcEE5clearE* _ZNSt9basic_iosIcSt11char_traitsIcEE8setstateE*",
                name,
            ) =>
            {
                Self::Fields(36)
            }
            None if is_listed(PRINTERS, name) => Self::Prints,
            None => match name.strip_prefix("_ZNSt8__detail15_List_node_base")? {
                "7_M_hookEPS0_" => Self::Relinks(&[1]),
                "9_M_unhookEv" => Self::Relinks(&[0]),
                "11_M_transferEPS0_S1_" => Self::Relinks(&[0, 1, 2]),
                "4swapERS0_S1_" => Self::Relinks(&[0, 1]),
                _ => return None,
            },
        })
    }
}

/// For a function of `std::string`, the positions of the strings that it may give other characters. It allocates nothing
/// else for the program, and stores no other pointer.
pub fn renewed_strings(name: &str) -> Option<&'static [usize]> {
    match (Change::named(name), name.strip_prefix(MEMBER)) {
        (Some(Change::Strings { after, .. }), _) => Some(after),
        (Some(Change::MovesString), _) => Some(&[0, 1]),
        (_, Some(member)) if is_listed("7_M_dataEPc 12_Alloc_hider*", member) => Some(&[0]),
        (_, Some(_)) => Some(&[]),
        _ => is_listed("_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE*", name).then_some(&[]),
    }
}

/// Whether a guarded replay can check and take back what a library call writes to shared memory.
pub fn can_be_guarded(call: Value) -> bool {
    // An iterator would point into the copy that the call is given, and reading moves a stream on.
    let name = call.callee_name();
    Change::of(call).is_some() && !name.contains("__normal_iterator") && !is_listed(READERS, &name)
}

/// Whether a call through a pointer is that of an inlined `std::endl`, which asks the library for the end of a line.
pub fn widens_character(call: Value) -> bool {
    let only_predecessor =
        |block: &BasicBlock| <[_; 1]>::try_from(block.predecessors()).ok().map(|[only]| only);
    let earlier = std::iter::successors(Some(call.block()), only_predecessor).take(3);
    earlier
        .flat_map(|block| block.instructions())
        .any(|step| step.callee_name() == "_ZNKSt5ctypeIcE13_M_widen_initEv")
        && call.arguments().len() == 2
        && call.operand(1).ty().kind() == Kind::Integer(8)
}
