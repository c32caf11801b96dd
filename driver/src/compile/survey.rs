//! What the preprocessor's output, with OpenMP on, tells about a translation unit.

use super::Options;
use crate::command_line::{Role, Stage};
use crate::directive::lexer::{self, Kind, Token};
use crate::directive::{self, Macros};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Survey {
    pub has_active_tag: bool,
    pub macros: Macros,
    /// The included files that mention a tag, with their text.
    pub mentioning: Vec<(PathBuf, Vec<u8>)>,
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
    pub fn of_preprocessed(text: &[u8]) -> Self {
        let has_active_tag = directive::mentions_tag(text)
            && lexer::lines(&lexer::tokenize(text)).any(directive::is_tagged_line);
        Self { has_active_tag, ..Self::default() }
    }

    pub fn of_preprocessor_output(text: &[u8]) -> Self {
        let mut survey = Self::default();
        let mut included = BTreeSet::new();
        for line in lexer::lines(&lexer::tokenize(text)) {
            survey.has_active_tag |= directive::is_tagged_line(line);
            included.extend(entered_file(line));
            if let Some([define, rest @ ..]) = lexer::after_hash(line)
                && define.is("define")
            {
                survey.macros.define(rest);
            }
        }
        let texts = included.into_iter().filter_map(|path| read_regular(&path).map(|text| (path, text)));
        survey.mentioning = texts.filter(|(_, text)| directive::mentions_tag(text)).collect();
        survey
    }
}

/// Reading a pipe or a device could block, or take the text away from clang.
pub fn read_regular(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok())?
}

/// The file in a line marker of the form `# 1 "name" 1`.
pub fn entered_file(line: &[Token]) -> Option<PathBuf> {
    let [number, name, flag, ..] = lexer::after_hash(line)? else { return None };
    if number.kind != Kind::Number || !flag.is("1") {
        return None;
    }
    let mut rest = name.text.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let mut path = Vec::new();
    while !rest.is_empty() {
        let (byte, length) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            _ => (rest[0], 1),
        };
        path.push(byte);
        rest = &rest[length..];
    }
    Some(OsString::from_vec(path).into())
}
