//! The build script of the executables that go to nodes. It links them as if against glibc 2.28, which RHEL 8 has.

use std::path::Path;
use std::process::Command;

fn main() {
    let (folder, out) = (Path::new("../old-glibc"), std::env::var("OUT_DIR").expect("cargo sets it"));
    println!("cargo::rerun-if-changed={}", folder.display());
    let compiler = std::env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    let status = Command::new(folder.join("make-stubs")).args([&compiler, &out]).status();
    assert!(status.is_ok_and(|status| status.success()), "no stubs of glibc were made with {compiler}");
    for argument in [
        &format!("-L{out}"),
        &format!("{out}/missing.o"),
        "-Wl,--wrap=__libc_start_main",
        // This machine's libgcc_s may need a newer glibc. A node has its own.
        "-Wl,--allow-shlib-undefined",
    ] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    let is = |name, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    if is("CARGO_PKG_NAME", "omr-worker") && is("CARGO_CFG_TARGET_ARCH", "x86_64") && links_with_lld() {
        // See `runtime/worker/src/layout.rs`.
        println!("cargo::rustc-link-arg-bins=-Wl,--image-base=0x400000000000");
    }
}

/// Rust's own releases do. GNU's linker cannot give a position-independent executable an address.
fn links_with_lld() -> bool {
    let rustc = std::env::var("RUSTC").expect("cargo sets it");
    let libraries =
        Command::new(rustc).args(["--print", "target-libdir"]).output().expect("cargo has run it").stdout;
    Path::new(String::from_utf8_lossy(&libraries).trim()).with_file_name("bin/gcc-ld").exists()
}
