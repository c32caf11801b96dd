//! Precompiled headers.
//!
//! Clang accepts one only under the OpenMP setting and the header texts that it was built with, and a tag
//! changes both. So a file that involves a tag reads the header's source instead. A header that mentions a
//! tag is precompiled as tagged; clang then refuses it, which is how its users learn to take a closer look.

use super::{Options, survey};
use crate::command_line::{CommandLine, Role};
use crate::directive::lexer;
use crate::error::Result;
use crate::toolchain::Toolchain;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub fn is_used(line: &CommandLine) -> bool {
    // For `-include x.h`, clang takes x.h.pch or x.h.gch if there is one.
    let is_precompiled =
        |header| ["pch", "gch"].iter().any(|suffix| Path::new(header).with_added_extension(suffix).exists());
    line.has(Role::IncludePch) || line.values(Role::Include).any(is_precompiled)
}

/// `options`, changed to include the source of each precompiled header.
pub fn replace(toolchain: &Toolchain, options: &Options) -> Result<Options> {
    let mut headers: Vec<PathBuf> = toolchain.line.values(Role::Include).map(PathBuf::from).collect();
    if let Some(precompiled) = toolchain.line.values(Role::IncludePch).last() {
        let Some(original) = original_header(toolchain, precompiled)? else { return Ok(options.clone()) };
        headers.retain(|header| header.canonicalize().ok() != original.canonicalize().ok());
        headers.insert(0, original);
    }
    let mut options = options.clone();
    options.dropped.extend([Role::Include, Role::IncludePch]);
    // Behind -Xclang, the driver does not look for a precompiled form.
    for header in headers {
        options.added.extend(["-Xclang".into(), "-include".into(), "-Xclang".into(), header.into()]);
    }
    Ok(options)
}

/// When only preprocessing, clang includes the header that a precompiled one was made from.
fn original_header(toolchain: &Toolchain, precompiled: &OsStr) -> Result<Option<PathBuf>> {
    let mut arguments = Vec::from(["-E", "-xc", "/dev/null", "-include-pch"].map(OsString::from));
    arguments.push(precompiled.into());
    let output = toolchain.capture(arguments, None)?;
    let tokens = lexer::tokenize(&output.stdout);
    Ok(lexer::lines(&tokens).filter_map(survey::entered_file).find(|path| path.is_file()))
}
