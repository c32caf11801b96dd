//! Finds the clang that can load the pass.

use crate::error::{Code, Error, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A plugin loads only into the LLVM major version that it was built for.
pub const LLVM_MAJORS: [u32; 2] = [19, 22];

#[derive(Debug)]
pub struct Clang {
    pub path: PathBuf,
    pub major: u32,
}

impl Clang {
    /// `majors` are those that have a plugin.
    pub fn find(majors: &[u32]) -> Result<Self> {
        match std::env::var_os("OMR_CLANG").filter(|name| !name.is_empty()) {
            Some(name) => {
                let path = which::which(&name).unwrap_or_else(|_| name.into());
                Self::choose([path], majors, "correct OMR_CLANG or unset it")
            }
            None => {
                let names =
                    ["clang".into()].into_iter().chain(majors.iter().map(|major| format!("clang-{major}")));
                let on_path = names.flat_map(|name: String| which::which_all(name).into_iter().flatten());
                let packaged =
                    majors.iter().map(|major| PathBuf::from(format!("/usr/lib/llvm-{major}/bin/clang")));
                let packaged = packaged.chain(own_toolchains().map(|prefix| prefix.join("bin/clang")));
                let remedy = format!("install clang-{}, or set OMR_CLANG to its path", majors[0]);
                Self::choose(on_path.chain(packaged.filter(|path| path.exists())), majors, &remedy)
            }
        }
    }

    fn choose(candidates: impl IntoIterator<Item = PathBuf>, majors: &[u32], remedy: &str) -> Result<Self> {
        // Starting clang costs as much as compiling a small file, so first look for one that need not be asked.
        let (mut to_ask, mut without_libomp) = (Vec::new(), None);
        for path in candidates {
            let real = path.canonicalize().unwrap_or_default();
            match majors.iter().find(|&&major| is_laid_out_as(&real, major)) {
                Some(&major) if in_prefix(&real, "lib/libomp.so").exists() => {
                    return Ok(Self { path: real, major });
                }
                Some(&major) => without_libomp = without_libomp.or(Some(Self { path: real, major })),
                None => to_ask.push(path),
            }
        }
        if let Some(clang) = without_libomp {
            return Ok(clang);
        }
        let mut rejected = Vec::new();
        for path in to_ask {
            let Some(version) = version(&path) else {
                rejected.push(format!("{} is not a working clang", path.display()));
                continue;
            };
            let major = version.split('.').next().and_then(|major| major.parse().ok());
            match major {
                Some(major) if majors.contains(&major) => return Ok(Self { path, major }),
                Some(major) if LLVM_MAJORS.contains(&major) => rejected.push(format!(
                    "{} is version {version}, for which OpenMR must be built again with llvm-{major}-dev installed",
                    path.display()
                )),
                _ => rejected.push(format!("{} is version {version}", path.display())),
            }
        }
        let found = if rejected.is_empty() { "none is on PATH".into() } else { rejected.join(", and ") };
        let wanted = majors.iter().map(u32::to_string).collect::<Vec<_>>().join(" or ");
        Err(Error::new(Code::NoClang, format!("OpenMR needs clang {wanted}, but {found}; {remedy}")))
    }

    /// The OpenMP library that belongs to this clang. The linker does not search its folder by itself.
    pub fn libomp(&self, file_name: &str) -> Option<PathBuf> {
        let path = in_prefix(&self.path, &format!("lib/{file_name}"));
        if path.exists() || (file_name.ends_with(".a") && is_laid_out_as(&self.path, self.major)) {
            return path.exists().then_some(path);
        }
        let resources = PathBuf::from(answer(&self.path, "-print-resource-dir")?);
        let searched = answer(&self.path, &format!("-print-file-name={file_name}")).map(PathBuf::from);
        let beside_resources = resources.ancestors().nth(2).map(|lib| lib.join(file_name));
        [beside_resources, searched].into_iter().flatten().find(|path| path.is_absolute() && path.exists())
    }
}

/// A conda environment that OpenMR is installed in, and the folder that `make` fills for a user without root.
fn own_toolchains() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
    let beside = std::env::current_exe().ok().map(|command| in_prefix(&command, ""));
    beside.into_iter().chain(data.map(|data| data.join("omr/toolchain")))
}

fn in_prefix(clang: &Path, file: &str) -> PathBuf {
    clang.ancestors().nth(2).map(|prefix| prefix.join(file)).unwrap_or_default()
}

/// Clang keeps its built-in headers in a folder named after its major version.
fn is_laid_out_as(real: &Path, major: u32) -> bool {
    (real.ends_with("clang") || real.ends_with(format!("clang-{major}")))
        && in_prefix(real, &format!("lib/clang/{major}")).is_dir()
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
