//! The link step.
//!
//! Objects carry their bitcode in `.omr.unit`, and a region that calls into other files leaves `.omr.open`.
//! The linker gathers both from exactly the objects that it uses. If any region is open, the pass reads them
//! back from the output and builds the missing mappers into one more object, and the link is repeated.

pub mod libraries;
mod objects;
mod sections;
mod versions;

use crate::command_line::{Argument, Role};
use crate::compile::Compiler;
use crate::error::{Context, Result};
use crate::process;
use crate::toolchain::Toolchain;
use objects::Scratch;
use omr_abi::symbols::{LINK_REQUEST, OPEN_SECTION, UNIT_SECTION};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

pub fn build(toolchain: &Toolchain) -> Result<ExitStatus> {
    let line = toolchain.line;
    let compilers = Compiler::for_each_source(toolchain)?;
    let scratch = Scratch::new()?;
    let objects = objects::compile(&compilers, line, &scratch)?;
    if !objects.status.success() {
        return Ok(objects.status);
    }
    let arguments = arguments(toolchain, objects.paths, objects.is_tagged)?;
    let status = toolchain.run(arguments.concat(None), None)?;
    let output = line.linked_output();
    if !status.success() || libraries::is_relocatable(line) || !output.is_file() {
        return Ok(status);
    }
    let finished = finish(toolchain, &arguments, &scratch);
    if !finished.as_ref().is_ok_and(ExitStatus::success) {
        // Left in place, it would look up to date. The failure itself is reported by the caller.
        let _ = std::fs::remove_file(output);
    }
    finished
}

/// The link's command line, split at the place for the mappers' object.
struct Arguments {
    before_inputs: Vec<OsString>,
    rest: Vec<OsString>,
}

impl Arguments {
    fn concat(&self, mappers: Option<PathBuf>) -> Vec<OsString> {
        [&self.before_inputs[..], &Vec::from_iter(mappers.map(OsString::from)), &self.rest].concat()
    }
}

fn arguments(toolchain: &Toolchain, objects: Vec<Option<PathBuf>>, is_tagged: bool) -> Result<Arguments> {
    let line = toolchain.line;
    let libomp = libraries::libomp(toolchain, is_tagged)?;
    let names_openmp =
        |argument: &Argument| ["gomp", "omp", "iomp5"].iter().any(|name| argument.value == *name);
    let is_start_file = |argument: &Argument| is_file_named(argument, &["crt1", "Scrt1", "crti", "crtbegin"]);
    let is_end_file = |argument: &Argument| is_file_named(argument, &["crtend", "crtn"]);

    let mut before_inputs = Vec::new();
    if !line.sources.is_empty() {
        before_inputs.push("-Qunused-arguments".into());
    }
    let mut rest = Vec::new();
    let mut added = Some(libraries::for_link(toolchain, libomp.as_deref())?);
    let mut objects = objects.into_iter();
    for argument in &line.arguments {
        match (argument.role, &libomp) {
            (Role::Language, _) => {}
            (Role::Source, _) => rest.extend(objects.next().flatten().map(OsString::from)),
            (Role::Library, Some(libomp)) if names_openmp(argument) => rest.push(libomp.into()),
            // With -nostdlib the user names the start and end files, which must stay around everything else.
            (Role::LinkerFile, _) if is_start_file(argument) => {
                before_inputs.append(&mut rest);
                before_inputs.extend_from_slice(&argument.words);
            }
            (Role::LinkerFile, _) if is_end_file(argument) => {
                rest.extend(added.take().into_iter().flatten());
                rest.extend_from_slice(&argument.words);
            }
            _ => rest.extend_from_slice(&argument.words),
        }
    }
    rest.extend(added.into_iter().flatten());
    Ok(Arguments { before_inputs, rest })
}

fn is_file_named(argument: &Argument, prefixes: &[&str]) -> bool {
    let name = Path::new(&argument.value).file_name().unwrap_or_default().as_bytes();
    let has_prefix =
        |prefix: &&str| matches!(name.strip_prefix(prefix.as_bytes()), Some(b".o" | b"S.o" | b"T.o"));
    prefixes.iter().any(has_prefix)
}

fn finish(toolchain: &Toolchain, arguments: &Arguments, scratch: &Scratch) -> Result<ExitStatus> {
    let output = toolchain.line.linked_output();
    let read = || std::fs::read(output).context(format_args!("read {}", output.display()));
    let mut program = read()?;
    versions::check(&program)?;
    if sections::contains(&program, OPEN_SECTION) {
        let mappers = scratch.path("link", "omr-mappers.o".as_ref())?;
        let status = build_mappers(toolchain, output, &mappers)?;
        if !status.success() {
            return Ok(status);
        }
        // The first link has shown its warnings.
        let relinked = toolchain.capture(arguments.concat(Some(mappers)), None)?;
        if !relinked.status.success() {
            return process::release(&relinked);
        }
        program = read()?;
    }
    if let Some(smaller) = sections::remove(&program, &[UNIT_SECTION, OPEN_SECTION]) {
        std::fs::write(output, smaller).context(format_args!("write {}", output.display()))?;
    }
    Ok(ExitStatus::default())
}

/// Runs the pass on a module that holds nothing but the path of the linked program.
fn build_mappers(toolchain: &Toolchain, program: &Path, object: &Path) -> Result<ExitStatus> {
    let escaped: String = program.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:02X}")).collect();
    let module = format!(
        "source_filename = \"omr-mappers\"\n\
         target triple = \"x86_64-pc-linux-gnu\"\n\
         !{LINK_REQUEST} = !{{!0}}\n\
         !0 = !{{!\"{escaped}\"}}\n"
    );
    let mut arguments = toolchain.line.words(|role| role == Role::Diagnostic);
    let quiet = ["-Qunused-arguments", "-Wno-unknown-warning-option", "-Wno-override-module"];
    arguments
        .extend(quiet.into_iter().chain(["-c", "-fPIC", "-O0", "-x", "ir", "-", "-o"]).map(OsString::from));
    arguments.extend([object.into(), toolchain.plugin_flag()?]);
    toolchain.run(arguments, Some(module.as_bytes()))
}
