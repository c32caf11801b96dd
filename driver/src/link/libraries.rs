//! The libraries that a link gains. A program without a tag takes nothing from them.

use crate::clang::Clang;
use crate::command_line::{CommandLine, Role, joined};
use crate::error::{Code, Error, Result};
use crate::toolchain::Toolchain;
use omr_abi::symbols::is_host_triple;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The runtime archive and what it depends on, with `system` libraries that clang may not add by itself.
pub fn runtime(archive: &Path, libomp: Option<&Path>, system: &[&str]) -> Vec<OsString> {
    let mut flags = vec!["-Wl,--push-state,--as-needed".into(), OsString::from(archive)];
    flags.extend(libomp.map(OsString::from));
    // The loader does not search a conda environment by itself.
    let in_conda =
        libomp.and_then(Path::parent).filter(|folder| folder.with_file_name("conda-meta").exists());
    flags.extend(in_conda.map(|folder| joined("-Wl,-rpath,", folder)));
    flags.extend(["-lm", "-ldl", "-lpthread"].iter().chain(system).map(OsString::from));
    flags.push("-Wl,--pop-state".into());
    flags
}

pub fn require_libomp(clang: &Clang) -> Result<PathBuf> {
    clang.libomp("libomp.so").ok_or_else(|| {
        let text =
            format!("{} has no OpenMP library; install libomp-{}-dev", clang.path.display(), clang.major);
        Error::new(Code::NoLibomp, text)
    })
}

/// The OpenMP library for this link. Only a program that is known to have a tag insists on one.
pub fn libomp(toolchain: &Toolchain, is_tagged: bool) -> Result<Option<PathBuf>> {
    if !toolchain.line.has(Role::Static) {
        let found = require_libomp(&toolchain.clang);
        return if is_tagged { found.map(Some) } else { Ok(found.ok()) };
    }
    match toolchain.clang.libomp("libomp.a") {
        None if is_tagged => {
            let text = "a tagged program needs the OpenMP library, which is installed only as a shared one; link without -static";
            Err(Error::new(Code::StaticLink, text))
        }
        found => Ok(found),
    }
}

/// What to add to the user's own libraries.
pub fn for_link(toolchain: &Toolchain, libomp: Option<&Path>) -> Result<Vec<OsString>> {
    let line = toolchain.line;
    if is_relocatable(line) || is_for_another_target(line) {
        return Ok(Vec::new());
    }
    // libtool links C++ libraries with -nostdlib, and names the system's libraries before ours.
    let needs_system = line.has(Role::NoDefaultLibraries) && !line.has(Role::Static);
    let system: &[&str] = if needs_system { &["-lgcc_s", "-lc"] } else { &[] };
    Ok(runtime(&toolchain.layout.runtime_archive()?, libomp, system))
}

/// Whether the output is only an input to a later link.
pub fn is_relocatable(line: &CommandLine) -> bool {
    let asks_linker = |value: &std::ffi::OsStr| {
        value.to_string_lossy().split(',').any(|option| ["-r", "-Ur", "--relocatable"].contains(&option))
    };
    line.has(Role::Relocatable) || line.values(Role::LinkerOption).any(asks_linker)
}

fn is_for_another_target(line: &CommandLine) -> bool {
    let triple = line.values(Role::Target).last().map(|triple| triple.to_string_lossy());
    let width = line.arguments.iter().rfind(|argument| argument.role == Role::WordWidth);
    width.is_some_and(|width| width.words != ["-m64"])
        || triple.is_some_and(|triple| !is_host_triple(&triple))
}
