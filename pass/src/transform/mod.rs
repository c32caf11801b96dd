//! Changes the IR, as the legality stage has allowed. Nothing here decides what is safe.

pub mod extract;
mod host_address;
pub mod inlining;
mod locks;
pub mod outline;
pub mod prepare;
pub mod reshape;
mod retry_loops;
pub mod rewrite;
pub mod thread_locals;
pub mod traps;
pub mod variables;
