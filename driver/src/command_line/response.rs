//! Response files (`@file`), in the GNU syntax.

use crate::error::{Code, Error, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Replaces each `@file` with the file's words. An unreadable one stays, for clang to report.
pub fn expand(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    expand_into(&mut expanded, arguments, &mut Vec::new())?;
    Ok(expanded)
}

fn expand_into(
    expanded: &mut Vec<OsString>,
    arguments: Vec<OsString>,
    open: &mut Vec<PathBuf>,
) -> Result<()> {
    for argument in arguments {
        let path = argument.as_bytes().strip_prefix(b"@").map(|name| Path::new(OsStr::from_bytes(name)));
        let Some((path, text)) = path.and_then(|path| Some((path, std::fs::read(path).ok()?))) else {
            expanded.push(argument);
            continue;
        };
        if open.iter().any(|outer| outer == path) {
            let text =
                format!("response file '{0}' includes itself; remove the inner '@{0}'", path.display());
            return Err(Error::new(Code::ResponseFileCycle, text));
        }
        open.push(path.into());
        expand_into(expanded, split(&text), open)?;
        open.pop();
    }
    Ok(())
}

fn split(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut open_quote = None;
    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => open_quote = Some(byte),
            (_, Some(quote)) if byte == quote => open_quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.into_iter().filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

/// The text of a response file that holds `arguments`.
pub fn quote(arguments: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_group_words() {
        let words = split(b"\xef\xbb\xbf-c 'a b.c'\r\n-DX=\"\\\"y z\\\"\" c\\ d");
        assert_eq!(words, ["-c", "a b.c", "-DX=\"y z\"", "c d"]);
    }

    #[test]
    fn quoting_survives_splitting() {
        let words = [b"a b".as_slice(), b"'\"\\", b"\xe9\n"].map(|word| OsString::from_vec(word.to_vec()));
        assert_eq!(split(&quote(&words)), words);
    }
}
