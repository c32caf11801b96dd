//! The executables that the program carries.
//!
//! They are compressed as one stream, which saves a quarter since they have much in common. Reading one means
//! decompressing all before it, so those that are needed most often come first.

use std::io::{self, Read};

use omr_engines::Spawner;
use omr_support::executables::Executable::{self, Hub, StoreHelper, Worker};
use omr_support::machine::Machine::{Aarch64, X86_64};
use zstd::zstd_safe::DCtx;

/// As `scripts/seal-runtime` joins them.
const ORDER: [Executable; 5] =
    [Worker(X86_64), Hub, Worker(Aarch64), StoreHelper(X86_64), StoreHelper(Aarch64)];

/// What `executables.S` defines.
#[repr(C)]
struct Embedded {
    lengths: [u64; ORDER.len()],
    compressed_length: usize,
    compressed: [u8; 0],
}

unsafe extern "C" {
    safe static __omr_executables: Embedded;
}

fn decompress(wanted: Executable) -> io::Result<Vec<u8>> {
    let Embedded { lengths, compressed_length, .. } = __omr_executables;
    // SAFETY: so many constant bytes follow.
    let compressed =
        unsafe { crate::slice((&raw const __omr_executables.compressed).cast(), compressed_length) };
    let index = ORDER.iter().position(|&executable| executable == wanted).ok_or(io::ErrorKind::NotFound)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(lengths[index] as usize)?;
    bytes.resize(lengths[index] as usize, 0);
    let mut context = DCtx::try_create().ok_or(io::ErrorKind::OutOfMemory)?;
    let mut stream = zstd::Decoder::with_context(compressed, &mut context);
    io::copy(&mut stream.by_ref().take(lengths[..index].iter().sum()), &mut io::sink())
        .and_then(|_| stream.read_exact(&mut bytes))
        // The stream is a constant, so zstd can fail only to allocate its window.
        .map_err(|_| io::ErrorKind::OutOfMemory)?;
    Ok(bytes)
}

pub fn spawner() -> Spawner {
    Spawner { source: decompress, is_in_program: true }
}
