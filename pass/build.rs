//! Compiles the C++ shim against LLVM's headers.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/llvm/shim.cpp");
    println!("cargo::rerun-if-env-changed=LLVM_CONFIG");
    let config = std::env::var_os("LLVM_CONFIG").unwrap_or_else(|| "llvm-config-19".into());
    let ask = |question: &str| {
        let answer = Command::new(&config)
            .arg(question)
            .output()
            .expect("llvm-config-19 is missing: install llvm-19-dev, or set LLVM_CONFIG");
        String::from_utf8_lossy(&answer.stdout).trim().to_owned()
    };
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .flags(["-fno-rtti", "-fno-exceptions", "-isystem", &ask("--includedir")])
        .define("NDEBUG", None)
        .file("src/llvm/shim.cpp")
        .compile("omr-shim");
    // Named outright, so that a clang of another version refuses the plugin instead of missing a symbol.
    println!("cargo::rustc-link-search={}", ask("--libdir"));
    println!("cargo::rustc-link-lib=LLVM-19");
}
