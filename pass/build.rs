//! Compiles the C++ shim against the headers of the LLVM that a feature names.

use std::process::Command;

const MAJOR: u32 = if cfg!(feature = "llvm22") { 22 } else { 19 };
const SOURCES: [&str; 4] =
    ["src/llvm/shim.cpp", "src/llvm/jamming.cpp", "src/llvm/analyses.cpp", "src/llvm/lines.cpp"];

fn main() {
    SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    // `llvm-sys` reads the same variable.
    let prefix = format!("LLVM_SYS_{MAJOR}1_PREFIX");
    println!("cargo::rerun-if-env-changed={prefix}");
    let config = std::env::var(&prefix)
        .map_or_else(|_| format!("llvm-config-{MAJOR}"), |folder| format!("{folder}/bin/llvm-config"));
    let ask = |question: &str| {
        let answer = Command::new(&config).arg(question).output().unwrap_or_else(|error| {
            panic!("{config} cannot be run: {error}; install llvm-{MAJOR}-dev, or set {prefix}")
        });
        String::from_utf8_lossy(&answer.stdout).trim().to_owned()
    };
    // Reading LLVM's headers takes most of the time, so the sources are compiled as one, and barely optimised.
    let joined = std::path::Path::new(&std::env::var("OUT_DIR").expect("cargo sets it")).join("joined.cpp");
    std::fs::write(&joined, SOURCES.map(|source| format!("#include \"{source}\"\n")).concat())
        .expect("OUT_DIR is writable");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .flags(["-fno-rtti", "-fno-exceptions", "-isystem", &ask("--includedir")])
        .define("NDEBUG", None)
        .opt_level(1)
        .include(".")
        .file(joined)
        .compile("omr-shim");
    // Named outright, so that a clang of another version refuses the plugin instead of missing a symbol.
    println!("cargo::rustc-link-search={}", ask("--libdir"));
    println!("cargo::rustc-link-lib=LLVM-{MAJOR}");
}
