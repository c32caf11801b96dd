//! With the feature `carry-parts`, builds the plugin and the runtime, and lists them for `src/carried.rs`.

use std::error::Error;
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    write_list().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

fn write_list() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let (mut files, mut hash) = (String::new(), twox_hash::XxHash3_64::new());
    // Checks and debug builds need not wait for them.
    if cfg!(feature = "carry-parts") && std::env::var("PROFILE")? == "release" {
        let folder = build_parts(&out.join("parts"))?;
        for name in ["libomr-19.so", "libomr-22.so", "libomr_host.a", "include/omr.h"] {
            if let Ok(content) = std::fs::read(folder.join(name)) {
                hash.write(&content);
                files += &format!("({name:?}, include_bytes!({:?})),", folder.join(name));
            }
        }
    }
    let list = format!(
        "static FILES: &[(&str, &[u8])] = &[{files}];\nconst HASH: &str = \"{:016x}\";\n",
        hash.finish()
    );
    Ok(std::fs::write(out.join("carried.rs"), list)?)
}

/// In a target folder of their own, since the cargo that runs this has locked its.
fn build_parts(target: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for source in ["pass", "runtime", "include", "scripts", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let status = Command::new("../scripts/build")
        .arg("parts")
        .env("CARGO_TARGET_DIR", target)
        .env("CARGO_BUILD_BUILD_DIR", target)
        // The user's flags are for this machine, and the workers run on others.
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(std::io::stderr())
        .status()?;
    if status.success() {
        Ok(target.join("release"))
    } else {
        Err("OpenMR's plugin and runtime were not built".into())
    }
}
