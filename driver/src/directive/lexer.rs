//! Enough of the C and C++ preprocessor's lexer to tell code from comments and strings, in any 8-bit encoding.

use memchr::{memchr_iter, memchr2, memmem};
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// A string or character literal.
    Quoted,
    /// One byte, so `->` is two tokens. The digraph `%:` is the exception.
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    /// Offset in the spliced text.
    pub start: usize,
    pub starts_line: bool,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// A file's text with its backslash-newlines taken out.
pub struct Spliced {
    text: Vec<u8>,
    /// For each splice: its offset in `text`, and how many bytes were taken out up to and including it.
    splices: Vec<(usize, usize)>,
}

impl Spliced {
    pub fn new(original: &[u8]) -> Self {
        let mut spliced = Self { text: Vec::with_capacity(original.len()), splices: Vec::new() };
        let mut copied = 0;
        for backslash in memchr_iter(b'\\', original) {
            let blanks =
                original[backslash + 1..].iter().take_while(|byte| b" \t\x0b\x0c".contains(byte)).count();
            let line_end = backslash + 1 + blanks;
            let newline_length = match original[line_end..] {
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                _ => continue,
            };
            spliced.text.extend(&original[copied..backslash]);
            copied = line_end + newline_length;
            spliced.splices.push((spliced.text.len(), copied - spliced.text.len()));
        }
        spliced.text.extend(&original[copied..]);
        spliced
    }

    /// Where a byte of the spliced text stands in the file.
    pub fn original_offset(&self, offset: usize) -> usize {
        let passed = self.splices.partition_point(|&(at, _)| at <= offset);
        offset + self.splices[..passed].last().map_or(0, |&(_, removed)| removed)
    }

    pub fn tokens(&self) -> Vec<Token<'_>> {
        tokenize(&self.text)
    }
}

/// The tokens of a text that has no splices.
pub fn tokenize(text: &[u8]) -> Vec<Token<'_>> {
    let byte_order_mark = "\u{feff}".as_bytes();
    let mut start = if text.starts_with(byte_order_mark) { byte_order_mark.len() } else { 0 };
    let mut starts_line = true;
    let mut tokens = Vec::new();
    while start < text.len() {
        let rest = &text[start..];
        let (kind, length) = match rest {
            [b'\n' | b'\r', ..] => {
                starts_line = true;
                (None, 1)
            }
            [b' ' | b'\t' | b'\x0b' | b'\x0c' | 0, ..] => (None, 1),
            [b'/', b'/', ..] => (None, memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())),
            [b'/', b'*', body @ ..] => (None, memmem::find(body, b"*/").map_or(rest.len(), |end| end + 4)),
            [b'"' | b'\'', ..] => (Some(Kind::Quoted), quoted_length(rest)),
            [b'0'..=b'9', ..] => (Some(Kind::Number), number_length(rest)),
            [b'%', b':', ..] => (Some(Kind::Punctuation), 2),
            [first, ..] if is_word_byte(*first) => word_or_literal(rest),
            _ => (Some(Kind::Punctuation), 1),
        };
        if let Some(kind) = kind {
            tokens.push(Token { kind, text: &rest[..length], start, starts_line });
            starts_line = false;
        }
        start += length;
    }
    tokens
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn word_or_literal(text: &[u8]) -> (Option<Kind>, usize) {
    let (word, rest) = text.split_at(text.iter().take_while(|&&byte| is_word_byte(byte)).count());
    let literal_length = match (word, rest.first()) {
        (b"L" | b"U" | b"u" | b"u8", Some(b'"')) => Some(quoted_length(rest)),
        (b"R" | b"LR" | b"UR" | b"uR" | b"u8R", Some(b'"')) => raw_string_length(rest),
        _ => None,
    };
    match literal_length {
        Some(length) => (Some(Kind::Quoted), word.len() + length),
        None => (Some(Kind::Word), word.len()),
    }
}

/// An unclosed literal ends with its line, like the apostrophe in `#error don't`.
fn quoted_length(text: &[u8]) -> usize {
    let mut escaped = false;
    for (index, &byte) in text.iter().enumerate().skip(1) {
        match byte {
            b'\n' | b'\r' => return index,
            _ if byte == text[0] && !escaped => return index + 1,
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    text.len()
}

fn raw_string_length(text: &[u8]) -> Option<usize> {
    const LONGEST_DELIMITER: usize = 16;
    let open = text.iter().take(LONGEST_DELIMITER + 2).position(|&byte| byte == b'(')?;
    let delimiter = &text[1..open];
    if !delimiter.iter().all(|byte| byte.is_ascii_graphic() && !b")\\".contains(byte)) {
        return None;
    }
    let close = [b")", delimiter, b"\""].concat();
    Some(open + memmem::find(&text[open..], &close)? + close.len())
}

fn number_length(text: &[u8]) -> usize {
    let continues = |index: usize| match text[index] {
        b'\'' => text.get(index + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte == b'.' || is_word_byte(byte),
    };
    (0..text.len()).find(|&index| !continues(index)).unwrap_or(text.len())
}

/// The logical lines, none of them empty.
pub fn lines<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    tokens.chunk_by(|_, next| !next.starts_line)
}

/// What follows the `#`, if the line is a preprocessor directive.
pub fn after_hash<'t, 'a>(line: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    line.split_first().filter(|(first, _)| first.is_any(&["#", "%:"])).map(|(_, rest)| rest)
}

/// The tokens on one line, with single spaces where they were apart.
pub fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && tokens[index - 1].end() != token.start {
            text.push(' ');
        }
        text.push_str(&String::from_utf8_lossy(token.text).replace(['\n', '\r'], " "));
    }
    text
}

/// The index of the bracket that closes the one at `open`, if all brackets between them match.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut expected = Vec::new();
    for (index, token) in tokens.iter().enumerate().skip(open) {
        match token.text {
            b"(" => expected.push(")"),
            b"[" => expected.push("]"),
            b"{" => expected.push("}"),
            b")" | b"]" | b"}" if !token.is(expected.pop()?) => return None,
            _ => {}
        }
        if expected.is_empty() {
            return Some(index);
        }
    }
    None
}

/// The tokens outside brackets, one range each; a bracketed group is a single range.
pub fn groups<'t>(tokens: &'t [Token]) -> impl Iterator<Item = Range<usize>> + 't {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        next = closing(tokens, start).unwrap_or(start) + 1;
        (start < tokens.len()).then_some(start..next)
    })
}

/// Whether a `#define` of `name`, which `rest` follows, is of a macro like a function.
pub fn has_parameters(name: &Token, rest: &[Token]) -> bool {
    rest.first().is_some_and(|next| next.is("(") && next.start == name.end())
}

/// A line of the preprocessor's output of the form `# 12 "name"`.
pub struct LineMarker {
    pub next_line: usize,
    pub file: PathBuf,
    /// The file is being included.
    pub is_entered: bool,
}

pub fn line_marker(line: &[Token]) -> Option<LineMarker> {
    let [number, name, flags @ ..] = after_hash(line)? else { return None };
    let next_line = std::str::from_utf8(number.text).ok()?.parse::<u32>().ok()? as usize;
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
    let is_entered = flags.first().is_some_and(|flag| flag.is("1"));
    Some(LineMarker { next_line, file: OsString::from_vec(path).into(), is_entered })
}
