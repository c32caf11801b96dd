//! What modules tell the runtime before and after libstdc++ changes a container, whose accesses the pass cannot see.

/// Tells [`crate::symbols::CONTAINER`] what its two arguments are. Either may be null.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum ContainerStep {
    /// Two strings, whose characters may be changed, replaced or freed.
    BeforeStrings,
    /// A string whose characters pass to another as they are.
    BeforeMove,
    /// The strings that exist after that call.
    AfterStrings,
    /// New characters that belong to no string yet, and the address of their capacity.
    AfterCharacters,
    /// A tree's node that is about to get a child, and the tree's header.
    BeforeInsertion,
    /// A tree's node, and the tree's header.
    BeforeErasure,
    /// A list's node, whose neighbours may change too.
    BeforeRelinking,
    /// A stream that is about to be printed to.
    BeforePrinting,
    AfterPrinting,
}
