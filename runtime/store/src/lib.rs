//! Datasets in a folder, S3 or HDFS. Runs in `omr` and in `omr-store-helper`, never in the user's program.

mod backends;
pub mod helper;
mod merge;
mod objects;
pub mod packs;
mod versions;

pub use objects::{Listed, Store, StoreError, random, runtime};
