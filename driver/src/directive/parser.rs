//! Parses what follows `omp mapreduce`. The contents of OpenMP's own clauses are left to clang.

use super::lexer::{self, Kind, Token};
use super::macros::Macros;
use crate::error::{Code, Error};
use std::ops::Range;

/// What may follow `parallel`, longer forms before their prefixes.
const CONSTRUCTS: &[&[&str]] = &[
    &["for", "simd"],
    &["for"],
    &["loop"],
    &["masked", "taskloop", "simd"],
    &["masked", "taskloop"],
    &["masked"],
    &["master", "taskloop", "simd"],
    &["master", "taskloop"],
    &["master"],
    &["sections"],
];

/// Clang merely warns about any other word and ignores the rest of the line, the marker included.
#[rustfmt::skip]
const OPENMP_CLAUSES: &[&str] = &[
    "aligned", "allocate", "bind", "collapse", "copyin", "default", "filter", "final", "firstprivate",
    "grainsize", "if", "in_reduction", "lastprivate", "linear", "mergeable", "nogroup", "nontemporal", "nowait",
    "num_tasks", "ompx_attribute", "order", "ordered", "priority", "private", "proc_bind", "reduction",
    "safelen", "schedule", "shared", "simdlen", "untied",
];

const TRANSLATED_CLAUSES: &[&str] = &["input", "output", "num_threads"];

pub struct Clause<'a> {
    /// Indices into the directive's tokens.
    pub span: Range<usize>,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    /// `input` or `output`.
    Items(Vec<Item<'a>>),
    Threads(&'a [Token<'a>]),
    /// The optional comma between clauses.
    Comma,
    OpenMp,
}

/// A variable or an array section.
pub struct Item<'a> {
    pub tokens: &'a [Token<'a>],
    pub sections: Vec<Section<'a>>,
}

/// `[lower:length]`, where either bound may be empty.
pub struct Section<'a> {
    /// Indices into the item's tokens, with the brackets.
    pub span: Range<usize>,
    pub lower: &'a [Token<'a>],
    pub length: &'a [Token<'a>],
}

pub struct Malformed<'a> {
    pub at: Token<'a>,
    pub error: Error,
}

type Parsed<'a, T> = Result<T, Malformed<'a>>;

fn malformed<'a, T>(at: Token<'a>, code: Code, text: String) -> Parsed<'a, T> {
    Err(Malformed { at, error: Error::new(code, text) })
}

/// Parses a directive whose first token is `mapreduce`. `may_be_parameter` admits the parameters of a macro.
pub fn parse<'a>(
    tokens: &'a [Token<'a>],
    macros: &Macros,
    may_be_parameter: impl Fn(&Token) -> bool,
) -> Parsed<'a, Vec<Clause<'a>>> {
    if let Some(&word) = tokens.get(1).filter(|word| word.is("data")) {
        let text = "'mapreduce data' cannot come from _Pragma or a macro; write it as a #pragma line";
        return malformed(word, Code::DataDirective, text.into());
    }
    let follows = |words: &[&str]| {
        tokens[1..].iter().take(words.len()).map(|t| t.text).eq(words.iter().map(|w| w.as_bytes()))
    };
    let mut next = 1 + CONSTRUCTS.iter().find(|words| follows(words)).map_or(0, |words| words.len());
    let mut clauses: Vec<Clause> = Vec::new();
    while let Some(&name) = tokens.get(next) {
        let span = next..clause_end(tokens, next)?;
        let content = match name.text {
            b"," => Content::Comma,
            b"input" | b"output" => Content::Items(items(name, arguments(&tokens[span.clone()])?)?),
            b"num_threads" => {
                if clauses.iter().any(|clause| matches!(clause.content, Content::Threads(_))) {
                    return malformed(
                        name,
                        Code::ThreadCount,
                        "'num_threads' is given twice; keep one".into(),
                    );
                }
                Content::Threads(thread_count(name, arguments(&tokens[span.clone()])?)?)
            }
            _ if name.is_any(OPENMP_CLAUSES) || may_be_parameter(&name) => Content::OpenMp,
            _ => other_clause(&tokens[span.clone()], macros)?,
        };
        next = span.end;
        clauses.push(Clause { span, content });
    }
    Ok(clauses)
}

fn clause_end<'a>(tokens: &[Token<'a>], start: usize) -> Parsed<'a, usize> {
    let name = tokens[start];
    if name.kind != Kind::Word || !tokens.get(start + 1).is_some_and(|next| next.is("(")) {
        return Ok(start + 1);
    }
    match lexer::closing(tokens, start + 1) {
        Some(close) => Ok(close + 1),
        None => {
            let remedy = "close each one, and end a line that continues with a backslash";
            let text = format!("the brackets of '{}' do not match; {remedy}", lexer::spell(&[name]));
            malformed(name, Code::Parentheses, text)
        }
    }
}

fn arguments<'a>(clause: &'a [Token<'a>]) -> Parsed<'a, &'a [Token<'a>]> {
    match clause {
        [_, _, inside @ .., _] if !inside.is_empty() => Ok(inside),
        _ => {
            let name = lexer::spell(&clause[..1]);
            malformed(
                clause[0],
                Code::Parentheses,
                format!("'{name}' has no argument; write {name}(...) or remove it"),
            )
        }
    }
}

fn other_clause<'a>(clause: &[Token<'a>], macros: &Macros) -> Parsed<'a, Content<'a>> {
    let name = lexer::spell(&clause[..1]);
    if !macros.contains(&clause[0]) {
        let remedy = "write input(...), output(...) or a clause of 'omp parallel'";
        return malformed(
            clause[0],
            Code::UnknownClause,
            format!("unexpected '{name}' in 'omp mapreduce'; {remedy}"),
        );
    }
    let has_translated_clause = |tokens: &[Token]| {
        lexer::groups(tokens).any(|group| {
            tokens[group.start].is_any(TRANSLATED_CLAUSES)
                && tokens.get(group.end).is_some_and(|next| next.is("("))
        })
    };
    if macros.all_expansions(clause, |tokens| !has_translated_clause(tokens)) {
        return Ok(Content::OpenMp);
    }
    let text = format!(
        "macro '{name}' holds an input, output or num_threads clause; write it in the directive itself"
    );
    malformed(clause[0], Code::ClauseInMacro, text)
}

/// The marker's 0 stands for "no count", so clang can no longer see that a literal is not positive.
fn thread_count<'a>(name: Token<'a>, count: &'a [Token<'a>]) -> Parsed<'a, &'a [Token<'a>]> {
    let bare: Vec<_> = count.iter().filter(|token| !token.is_any(&["(", ")", "+"])).collect();
    let is_not_positive = match bare[..] {
        [minus, number] => minus.is("-") && number.kind == Kind::Number,
        [number] if number.kind == Kind::Number => {
            let digits =
                number.text.strip_prefix(b"0x").or(number.text.strip_prefix(b"0b")).unwrap_or(number.text);
            digits.iter().all(|digit| b"0'uUlL".contains(digit))
        }
        _ => false,
    };
    let mut before_template_arguments =
        lexer::groups(count).map(|group| count[group.start]).take_while(|token| !token.is("<"));
    if is_not_positive || before_template_arguments.any(|token| token.is(",")) {
        let text = format!(
            "num_threads({}) is not a positive number; give one, or remove the clause",
            lexer::spell(count)
        );
        return malformed(name, Code::ThreadCount, text);
    }
    Ok(count)
}

fn items<'a>(name: Token<'a>, list: &'a [Token<'a>]) -> Parsed<'a, Vec<Item<'a>>> {
    let commas = lexer::groups(list).map(|group| group.start).filter(|&index| list[index].is(","));
    let mut start = 0;
    let mut items = Vec::new();
    for end in commas.chain([list.len()]) {
        let tokens = &list[start..end];
        let Some(item) = item(tokens) else {
            let (spelling, clause) = (lexer::spell(tokens), lexer::spell(&[name]));
            let remedy = "write x, a[], a[lower:length] or s.p[0:n], with commas between items";
            let text = format!("'{spelling}' in '{clause}' is not a variable or an array section; {remedy}");
            return malformed(*tokens.first().unwrap_or(&name), Code::MalformedItem, text);
        };
        items.push(item);
        start = end + 1;
    }
    Ok(items)
}

/// An item is a name or a parenthesised expression, followed by members, calls, subscripts and sections.
fn item<'a>(tokens: &'a [Token<'a>]) -> Option<Item<'a>> {
    let mut sections = Vec::new();
    let mut next = tokens.iter().take_while(|token| token.is("*")).count();
    let mut wants_name = true;
    loop {
        next += match (&tokens[next..], wants_name) {
            ([], false) => return Some(Item { tokens, sections }),
            ([first, second, ..], _) if first.is(":") && second.is(":") && (next == 0 || !wants_name) => {
                wants_name = true;
                2
            }
            ([name, ..], true) if name.kind == Kind::Word || name.is("(") => {
                wants_name = false;
                lexer::closing(tokens, next)? + 1 - next
            }
            ([first, rest @ ..], false) if first.is(".") || (first.is("-") && rest.first()?.is(">")) => {
                wants_name = true;
                if first.is(".") { 1 } else { 2 }
            }
            ([open, ..], false) if open.is_any(&["(", "["]) => {
                let close = lexer::closing(tokens, next)?;
                let inside = &tokens[next + 1..close];
                let span = next..close + 1;
                match section_colons(inside)[..] {
                    _ if open.is("(") => {}
                    [] if inside.is_empty() => sections.push(Section { span, lower: &[], length: &[] }),
                    [] => {}
                    [colon] => {
                        sections.push(Section { span, lower: &inside[..colon], length: &inside[colon + 1..] })
                    }
                    _ => return None,
                }
                close + 1 - next
            }
            _ => return None,
        };
    }
}

/// The colons that belong neither to `?:` nor to a qualified name.
fn section_colons(tokens: &[Token]) -> Vec<usize> {
    let mut colons = Vec::new();
    let mut open_conditions = 0;
    let mut indices = lexer::groups(tokens).map(|group| group.start);
    while let Some(index) = indices.next() {
        match &tokens[index..] {
            [first, second, name, ..] if first.is(":") && second.is(":") && name.kind == Kind::Word => {
                indices.next();
            }
            [first, ..] if first.is("?") => open_conditions += 1,
            [first, ..] if first.is(":") && open_conditions > 0 => open_conditions -= 1,
            [first, ..] if first.is(":") => colons.push(index),
            _ => {}
        }
    }
    colons
}
