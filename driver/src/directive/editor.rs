//! Changes a file's text without moving anything to another line.

use super::lexer::{Spliced, Token};

pub struct Editor<'a> {
    original: &'a [u8],
    spliced: &'a Spliced,
    overwritten: Vec<u8>,
    insertions: Vec<(usize, String)>,
}

impl<'a> Editor<'a> {
    pub fn new(original: &'a [u8], spliced: &'a Spliced) -> Self {
        Self { original, spliced, overwritten: original.into(), insertions: Vec::new() }
    }

    /// Writes `text` over a token, padded with spaces.
    pub fn overwrite(&mut self, token: &Token, text: &str) {
        let padded = text.bytes().chain(std::iter::repeat(b' '));
        for (offset, byte) in (token.start..token.end()).zip(padded) {
            let old = &mut self.overwritten[self.spliced.original_offset(offset)];
            if !matches!(old, b'\n' | b'\r') {
                *old = byte;
            }
        }
    }

    pub fn blank(&mut self, tokens: &[Token]) {
        tokens.iter().for_each(|token| self.overwrite(token, ""));
    }

    pub fn insert_before(&mut self, token: &Token, text: String) {
        self.insertions.push((self.start(token), text));
    }

    pub fn insert_after(&mut self, token: &Token, text: String) {
        self.insertions.push((self.end(token), text));
    }

    /// How many physical lines the end of `token` stands below the start of `origin`.
    pub fn lines_below(&self, origin: &Token, token: &Token) -> usize {
        let between = &self.original[self.start(origin)..self.end(token)];
        let ends_line =
            |pair: &&[u8]| matches!(pair, [b'\n', _]) || matches!(pair, [b'\r', next] if *next != b'\n');
        between.windows(2).filter(ends_line).count()
    }

    /// Counted in bytes from 1, as clang does.
    pub fn column(&self, token: &Token) -> usize {
        1 + self.original[..self.start(token)].iter().rev().take_while(|byte| !b"\n\r".contains(byte)).count()
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.insertions.sort_by_key(|&(offset, _)| offset);
        let mut text = Vec::new();
        let mut copied = 0;
        for (offset, insertion) in &self.insertions {
            text.extend(&self.overwritten[copied..*offset]);
            text.extend(insertion.as_bytes());
            copied = *offset;
        }
        text.extend(&self.overwritten[copied..]);
        text
    }

    fn start(&self, token: &Token) -> usize {
        self.spliced.original_offset(token.start)
    }

    fn end(&self, token: &Token) -> usize {
        self.spliced.original_offset(token.end() - 1) + 1
    }
}
