//! Runs the built commands, so `make` comes first. `OMR_BIN` names their folder if it is not `target/release`.

mod build_systems;
mod compiling;
mod directives;
mod headers;
mod linking;
mod near_misses;
mod project;
mod toolchain;
