//! Finds the clang that can load the pass.

use crate::error::{Code, Error, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The plugin loads only into the LLVM major version that it was built for.
pub const LLVM_MAJOR: u32 = 19;

#[derive(Debug)]
pub struct Clang {
    pub path: PathBuf,
}

impl Clang {
    pub fn find() -> Result<Self> {
        match std::env::var_os("OMR_CLANG").filter(|name| !name.is_empty()) {
            Some(name) => {
                let path = which::which(&name).unwrap_or_else(|_| name.into());
                Self::choose([path], "correct OMR_CLANG or unset it")
            }
            None => {
                let on_path = [format!("clang-{LLVM_MAJOR}"), "clang".into()]
                    .into_iter()
                    .flat_map(|name| which::which_all(name).into_iter().flatten());
                let packaged = PathBuf::from(format!("/usr/lib/llvm-{LLVM_MAJOR}/bin/clang"));
                let remedy = format!("install clang-{LLVM_MAJOR}, or set OMR_CLANG to its path");
                Self::choose(on_path.chain(packaged.exists().then_some(packaged)), &remedy)
            }
        }
    }

    fn choose(candidates: impl IntoIterator<Item = PathBuf>, remedy: &str) -> Result<Self> {
        // Starting clang costs as much as compiling a small file, so first look for one that need not be asked.
        let mut to_ask = Vec::new();
        for path in candidates {
            match path.canonicalize() {
                Ok(real) if is_supported_by_layout(&real) => return Ok(Self { path: real }),
                _ => to_ask.push(path),
            }
        }
        let mut rejected = Vec::new();
        for path in to_ask {
            match version(&path) {
                Some(version) if version.starts_with(&format!("{LLVM_MAJOR}.")) => return Ok(Self { path }),
                Some(version) => rejected.push(format!("{} is version {version}", path.display())),
                None => rejected.push(format!("{} is not a working clang", path.display())),
            }
        }
        let found = if rejected.is_empty() { "none is on PATH".into() } else { rejected.join(", and ") };
        Err(Error::new(Code::NoClang, format!("OpenMR needs clang {LLVM_MAJOR}, but {found}; {remedy}")))
    }

    /// The OpenMP library that belongs to this clang. The linker does not search its folder by itself.
    pub fn libomp(&self, file_name: &str) -> Option<PathBuf> {
        if let Some(prefix) = self.path.ancestors().nth(2) {
            let path = prefix.join("lib").join(file_name);
            if path.exists() || (file_name.ends_with(".a") && is_supported_by_layout(&self.path)) {
                return path.exists().then_some(path);
            }
        }
        let resources = PathBuf::from(answer(&self.path, "-print-resource-dir")?);
        let searched = answer(&self.path, &format!("-print-file-name={file_name}")).map(PathBuf::from);
        let beside_resources = resources.ancestors().nth(2).map(|lib| lib.join(file_name));
        [beside_resources, searched].into_iter().flatten().find(|path| path.is_absolute() && path.exists())
    }
}

/// Clang keeps its built-in headers in a folder named after its major version.
fn is_supported_by_layout(real: &Path) -> bool {
    (real.ends_with("clang") || real.ends_with(format!("clang-{LLVM_MAJOR}")))
        && real.ancestors().nth(2).is_some_and(|top| top.join(format!("lib/clang/{LLVM_MAJOR}")).is_dir())
}

fn version(path: &Path) -> Option<String> {
    // A link named `clang` that leads back here would be asked without end.
    if path.canonicalize().ok() == std::env::current_exe().ok() {
        return None;
    }
    answer(path, "-dumpversion")
}

fn answer(clang: &Path, question: &str) -> Option<String> {
    let output = Command::new(clang).arg(question).stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    (output.status.success() && !text.is_empty()).then_some(text)
}
