//! OpenMR's own versions of the C and C++ library functions that would misbehave in a task: [`allocation`], [`clocks`],
//! [`ending`] the program, and printing ([`output`] and [`ostreams`]). For any other function, a task calls the library
//! of the machine that it runs on.
//!
//! # Supporting a new library call
//!
//! 1. Classify it in `runtime/libcalls/src/lib.rs`: add its name, mangled if it is C++, to the row of `TABLE` with the
//!    right `Call`, or to `MATH`. Bit `n` of `writes` says that it writes through argument `n`. The first match counts.
//!    For a function with no hidden state, this is often enough.
//! 2. In the same file, add it to `PORTABLE` if aarch64 nodes may call it, to `reads_clock` if it tells the time, and
//!    to `takes_stream` if its first argument is a C++ stream.
//! 3. If it reads through a pointer, say how far in `pass/src/analysis/reading.rs`, so that a watch on it is exact.
//! 4. If the library's own version will not do, write an `extern "C"` function with the same signature in this folder,
//!    and add its name to the table in `loader/imports.rs`. That is needed if it prints to a standard stream that it is
//!    not passed, returns memory that [`allocation`] must track, ends the program, or gives the kernel a pointer to the
//!    program's memory, which a worker may not have fetched.
//! 5. Stable Rust cannot define a variadic function. Have `pass/src/transform/extract/calls.rs` rewrite such a call, as
//!    it does for `printf`.
//! 6. If it depends on library state that the program can change, and that workers do not get, add a check to
//!    `runtime/host/src/region/library_state.rs`.

pub mod allocation;
pub mod clocks;
pub mod ending;
pub mod ostreams;
pub mod output;
