//! What the preprocessor's output, with OpenMP on, tells about a translation unit.

use super::Options;
use super::near_misses::{self, NearMiss};
use crate::command_line::{Role, Stage};
use crate::directive::lexer::{self, Token};
use crate::directive::{self, Macros, near_miss};
use memchr::memmem;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Survey {
    pub has_active_tag: bool,
    pub macros: Macros,
    /// The included files that mention a tag, with their text.
    pub mentioning: Vec<(PathBuf, Vec<u8>)>,
    pub near_misses: Vec<NearMiss>,
}

/// Makes clang print the preprocessed text with its macro definitions, and write no file.
pub fn options() -> Options {
    let dropped = vec![
        Role::DependencyFile,
        Role::DependencyTarget,
        Role::Output,
        Role::Report,
        Role::SaveTemps,
        Role::Stop(Stage::Check),
        Role::Stop(Stage::Compile),
        Role::Stop(Stage::Preprocess),
        Role::WriteDependencies,
    ];
    Options { dropped, added: ["-E", "-dD", "-w", "-ferror-limit=0"].map(OsString::from).into() }
}

impl Survey {
    /// For a source that has been preprocessed already, and so reads no other file.
    pub fn of_preprocessed(text: &[u8], tags_all: bool) -> Self {
        if !tags_all && !directive::mentions_tag(text) && !near_miss::may_be_in(text) {
            return Self::default();
        }
        let tokens = lexer::tokenize(text);
        let has_active_tag = lexer::lines(&tokens).any(|line| is_active_tag(line, tags_all));
        Self { has_active_tag, near_misses: near_misses::find(text, &tokens), ..Self::default() }
    }

    pub fn of_preprocessor_output(text: &[u8], tags_all: bool) -> Self {
        let tokens = lexer::tokenize(text);
        let mut survey = Self { near_misses: near_misses::find(text, &tokens), ..Self::default() };
        let mut included = BTreeSet::new();
        for line in lexer::lines(&tokens) {
            survey.has_active_tag |= is_active_tag(line, tags_all);
            included.extend(entered_file(line));
            if let Some([define, rest @ ..]) = lexer::after_hash(line)
                && define.is("define")
            {
                survey.macros.define(rest);
            }
        }
        let texts = included.into_iter().filter_map(|path| read_regular(&path).map(|text| (path, text)));
        let may_be_implied = |path: &Path, text: &[u8]| {
            tags_all && !is_system_header(path) && memmem::find(text, b"parallel").is_some()
        };
        survey.mentioning = texts
            .filter(|(path, text)| directive::mentions_tag(text) || may_be_implied(path, text))
            .collect();
        survey
    }
}

fn is_active_tag(line: &[Token], tags_all: bool) -> bool {
    directive::is_tagged_line(line) || tags_all && directive::is_parallel_line(line)
}

pub fn is_system_header(path: &Path) -> bool {
    ["/usr/bin", "/usr/include", "/usr/lib", "/lib"].iter().any(|folder| path.starts_with(folder))
}

/// Reading a pipe or a device could block, or take the text away from clang.
pub fn read_regular(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok())?
}

/// The file in a line marker of the form `# 1 "name" 1`.
pub fn entered_file(line: &[Token]) -> Option<PathBuf> {
    lexer::line_marker(line).filter(|marker| marker.is_entered).map(|marker| marker.file)
}
