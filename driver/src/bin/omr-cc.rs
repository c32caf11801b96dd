//! The compiler wrapper. Under a name that contains `++`, it compiles and links C++.

fn main() -> std::process::ExitCode {
    openmr::wrapper::main()
}
