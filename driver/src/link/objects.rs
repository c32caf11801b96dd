//! Compiles the sources of a command that also links, so that the link can be repeated.

use crate::command_line::{CommandLine, Form, Role};
use crate::compile::{Compiler, Options};
use crate::error::{Context, Result};
use crate::inherited::Inherited;
use crate::process;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use tempfile::TempDir;

/// A folder for objects, removed on drop.
pub struct Scratch {
    folder: TempDir,
    handle: Inherited,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        process::defer_signals();
        let create = || {
            let folder = TempDir::with_prefix("omr-cc-")?;
            Ok(Self { handle: Inherited::new(File::open(folder.path())?)?, folder })
        };
        create().context(format_args!("create a folder in {}", std::env::temp_dir().display()))
    }

    /// A path that is the same in every build, because compilers and linkers may record it.
    pub fn path(&self, subfolder: &str, name: &OsStr) -> Result<PathBuf> {
        std::fs::create_dir(self.folder.path().join(subfolder)).context("create a temporary folder")?;
        Ok(self.handle.path().join(subfolder).join(name))
    }
}

pub struct Objects {
    /// One for each source; `None` for a header.
    pub paths: Vec<Option<PathBuf>>,
    pub status: ExitStatus,
    pub is_tagged: bool,
}

/// Like clang, goes on after a failure to report the errors of every source.
pub fn compile(compilers: &[Compiler], line: &CommandLine, scratch: &Scratch) -> Result<Objects> {
    let mut objects = Objects { paths: Vec::new(), status: ExitStatus::default(), is_tagged: false };
    for (index, compiler) in compilers.iter().enumerate() {
        let dropped = vec![Role::Library, Role::LinkerFile, Role::LinkerOption, Role::Output];
        let mut options = Options { dropped, added: vec!["-c".into(), "-Qunused-arguments".into()] };
        let mut object = None;
        if compiler.source.language.form != Form::Header {
            let name = Path::new(compiler.source.path.file_name().unwrap_or_default()).with_extension("o");
            let path = match line.values(Role::SaveTemps).last() {
                Some(place) if place == "=obj" => line.linked_output().with_file_name(&name),
                Some(_) => Path::new(".").join(&name),
                None => scratch.path(&index.to_string(), name.as_os_str())?,
            };
            options.added.extend(side_file_flags(line, &name));
            options.added.extend(["-o".into(), path.clone().into()]);
            object = Some(path);
        }
        let compiled = compiler.compile(&options)?;
        objects.paths.push(object);
        objects.is_tagged |= compiled.is_tagged;
        if objects.status.success() {
            objects.status = compiled.status;
        }
    }
    Ok(objects)
}

/// Gives dependency, coverage and split debug files the names that they have when clang does both steps.
fn side_file_flags(line: &CommandLine, object_name: &Path) -> Vec<OsString> {
    let mut flags = Vec::new();
    if line.has(Role::WriteDependencies) {
        let target = line.output().unwrap_or(object_name);
        if !line.has(Role::DependencyFile) {
            flags.extend(["-MF".into(), target.with_extension("d").into()]);
        }
        if !line.has(Role::DependencyTarget) {
            flags.extend(["-MQ".into(), target.into()]);
        }
    }
    if !line.has(Role::DumpFolder) {
        let mut prefix = OsString::from(line.output().unwrap_or(Path::new("a")));
        prefix.push("-");
        flags.extend(["-dumpdir".into(), prefix]);
    }
    flags
}
