//! The messages between a program and the processes that work for it. Each module is one conversation.

pub mod frame;
pub mod hub;
pub mod memory_client;
pub mod staging;
pub mod store;
pub mod worker;
