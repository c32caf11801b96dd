//! Translates `omp mapreduce` directives into OpenMP that stock clang accepts. Text in, text out.

mod data;
mod editor;
pub mod lexer;
mod macros;
mod marker;
pub mod near_miss;
mod outermost;
mod parser;
mod rewrite;
mod scope;
#[cfg(test)]
mod tests;

pub use macros::Macros;

use editor::Editor;
use lexer::{Kind, Spliced, Token};
use memchr::memmem;
use rewrite::Site;

pub struct Settings<'a> {
    pub macros: &'a Macros,
    pub is_cxx: bool,
    pub emits_hints: bool,
    /// Whether clang prints the preprocessed text, which puts each directive on one line.
    pub joins_lines: bool,
    /// `-fomr-all`
    pub tags_all: bool,
}

impl Settings<'_> {
    fn translates(&self, tokens: &[Token]) -> bool {
        is_tag(tokens) || self.tags_all && is_parallel(tokens)
    }
}

/// The text with every directive translated. All lines, and all other text, stay where they were.
pub fn translate(text: &[u8], settings: &Settings) -> Vec<u8> {
    let spliced = Spliced::new(text);
    let tokens = spliced.tokens();
    let mut editor = Editor::new(text, &spliced);
    let (mut passed, mut scope) = (0, scope::Scope::default());
    let mut nesting = outermost::Nesting::default();
    for line in lexer::lines(&tokens) {
        passed += line.len();
        scope.pass(line);
        match lexer::after_hash(line) {
            Some([pragma, rest @ ..]) if pragma.is("pragma") && is_tag(rest) && data::is_data(rest) => {
                data::translate(
                    line,
                    &tokens[passed..],
                    scope.is_in_function(),
                    settings.is_cxx,
                    &mut editor,
                );
            }
            Some([pragma, tokens @ ..])
                if pragma.is("pragma")
                    && settings.translates(tokens)
                    && (is_tag(tokens) || nesting.is_outermost()) =>
            {
                let hash = (!settings.joins_lines).then_some(line[0]);
                let site = Site { tokens, hash, column: editor.column(&line[0]), parameters: &[] };
                rewrite::rewrite(&site, &mut editor, settings);
            }
            Some([define, name, rest @ ..]) if define.is("define") => {
                let has_parameters = lexer::has_parameters(name, rest);
                let body_start =
                    lexer::closing(rest, 0).filter(|_| has_parameters).map_or(0, |close| close + 1);
                let (parameters, body) = rest.split_at(body_start);
                translate_operators(body, Some(parameters), &mut editor, settings);
            }
            _ => {}
        }
        nesting.pass(line);
    }
    // Outside directives, an operator or a macro call may span lines.
    let lines: Vec<_> = lexer::lines(&tokens).collect();
    let is_code = |line: &[Token]| lexer::after_hash(line).is_none();
    for run in lines.chunk_by(|a, b| is_code(a) && is_code(b)).filter(|run| is_code(run[0])) {
        translate_operators(&run.concat(), None, &mut editor, settings);
    }
    editor.finish()
}

/// Translates `_Pragma("omp mapreduce")`, and `PRAGMA(omp mapreduce)` for a macro that builds that string.
fn translate_operators(
    tokens: &[Token],
    parameters: Option<&[Token]>,
    editor: &mut Editor,
    settings: &Settings,
) {
    let mut next = 0;
    while let Some([name, open, first]) = tokens.get(next..next + 3) {
        // In a macro, the line is that of each use, where this column would mean nothing.
        let column = |editor: &Editor| if parameters.is_some() { 1 } else { editor.column(name) };
        if name.is("_Pragma") && open.is("(") && first.kind == Kind::Quoted {
            if let Some(literal) = translate_literal(first.text, column(editor), settings) {
                editor.blank(&[*first]);
                editor.insert_before(first, literal);
            }
        } else if name.kind == Kind::Word
            && open.is("(")
            && (is_tag(&tokens[next + 2..])
                || settings.translates(&tokens[next + 2..]) && makes_pragma(name, settings))
            && let Some(close) = lexer::closing(tokens, next + 1)
        {
            let (column, parameters) = (column(editor), parameters.unwrap_or_default());
            rewrite::rewrite(
                &Site { tokens: &tokens[next + 2..close], hash: None, column, parameters },
                editor,
                settings,
            );
            next = close;
        }
        next += 1;
    }
}

fn makes_pragma(name: &Token, settings: &Settings) -> bool {
    !settings.macros.all_expansions(&[*name], |text| !text.iter().any(|token| token.is("_Pragma")))
}

fn translate_literal(literal: &[u8], column: usize, settings: &Settings) -> Option<String> {
    let quoted = literal.strip_prefix(b"L").unwrap_or(literal).strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let mut text = Vec::new();
    let mut bytes = quoted.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        text.push(bytes.next_if(|next| byte == b'\\' && b"\\\"".contains(next)).unwrap_or(byte));
    }
    let spliced = Spliced::new(&text);
    let tokens = Some(spliced.tokens()).filter(|tokens| settings.translates(tokens))?;
    let mut editor = Editor::new(&text, &spliced);
    rewrite::rewrite(&Site { tokens: &tokens, hash: None, column, parameters: &[] }, &mut editor, settings);
    Some(rewrite::quote(&String::from_utf8_lossy(&editor.finish())))
}

fn is_tag(tokens: &[Token]) -> bool {
    matches!(tokens, [omp, name, ..] if omp.is("omp") && name.is("mapreduce"))
}

fn is_parallel(tokens: &[Token]) -> bool {
    matches!(tokens, [omp, name, ..] if omp.is("omp") && name.is("parallel"))
}

/// Whether a line of preprocessed text is a directive that `-fomr-all` may tag.
pub fn is_parallel_line(line: &[Token]) -> bool {
    matches!(lexer::after_hash(line), Some([pragma, tokens @ ..]) if pragma.is("pragma") && is_parallel(tokens))
}

/// Whether a line of preprocessed text is a tag: untranslated, translated, or from `omr.h`.
pub fn is_tagged_line(line: &[Token]) -> bool {
    let Some([pragma, tokens @ ..]) = lexer::after_hash(line) else { return false };
    let is_marker = |token: &Token| token.text.starts_with(b"\"omr.mapreduce");
    pragma.is("pragma") && (is_tag(tokens) || tokens.iter().any(is_marker))
}

/// Whether anything outside comments could be part of a tag. Fast on text without one.
pub fn mentions_tag(text: &[u8]) -> bool {
    let mentions = |text: &[u8]| {
        ["mapreduce", "OMR_MAPREDUCE"].iter().any(|word| memmem::find(text, word.as_bytes()).is_some())
    };
    mentions(text) && Spliced::new(text).tokens().iter().any(|token| mentions(token.text))
}
