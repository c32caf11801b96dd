//! Rewrites one directive as `omp parallel` with a marker, or as an error.

use super::Settings;
use super::editor::Editor;
use super::lexer::Token;
use super::marker;
use super::parser::{self, Clause, Content, Malformed};

/// A directive in its surroundings.
pub struct Site<'a> {
    /// `omp`, `mapreduce` and the rest.
    pub tokens: &'a [Token<'a>],
    /// The `#`, if the directive's lines stay apart when clang reads it.
    pub hash: Option<Token<'a>>,
    pub column: usize,
    /// The parameter list of the macro whose arguments will be pasted into the directive.
    pub parameters: &'a [Token<'a>],
}

impl Site<'_> {
    fn is_parameter(&self, token: &Token) -> bool {
        !self.parameters.is_empty()
            && (token.is("__VA_ARGS__")
                || self.parameters[1..].iter().any(|parameter| parameter.text == token.text))
    }
}

/// A line's last token, after which text can be added without moving a column.
struct Slot<'a> {
    after: &'a Token<'a>,
    line: usize,
}

pub fn rewrite(site: &Site, editor: &mut Editor, settings: &Settings) {
    let tokens = &site.tokens[1..];
    let is_implied = tokens[0].is("parallel");
    // An argument may bring a `num_threads` of its own, which the user would have to move.
    let may_be_clause = |token: &Token| !is_implied && site.is_parameter(token);
    let clauses = match parser::parse(tokens, settings.macros, may_be_clause) {
        Ok(clauses) => clauses,
        // It stays what it is, and clang judges it.
        Err(_) if is_implied => return,
        Err(Malformed { at, error }) => {
            // Unlike `#error`, this also works inside `_Pragma`.
            editor.blank(site.tokens);
            return editor.insert_before(&at, format!(" GCC error {} ", quote(&error.to_string())));
        }
    };
    editor.overwrite(&tokens[0], "parallel");
    let line_of = |token: &Token| site.hash.map_or(0, |hash| editor.lines_below(&hash, token));

    let mut threads = None;
    let mut operands = Vec::new();
    for clause in &clauses {
        match &clause.content {
            Content::Threads(count) => threads = Some(*count),
            Content::Items(items) => {
                for item in items {
                    let mut expressions = marker::checks(item, settings);
                    if settings.emits_hints && !item.tokens.iter().any(|token| site.is_parameter(token)) {
                        expressions.extend(marker::hints(&tokens[clause.span.start], item, settings));
                    }
                    operands.push((line_of(&item.tokens[0]), expressions.join(", ")));
                }
            }
            Content::Comma | Content::OpenMp => {}
        }
    }

    // Each item goes to its own line if the marker spans it, so that clang's errors point there.
    let slots = gaps(tokens, &clauses, line_of)
        .into_iter()
        .max_by_key(|gap| {
            operands.iter().filter(|(line, _)| gap.iter().any(|slot| slot.line == *line)).count()
        })
        .unwrap_or_default();
    let (Some(first), Some(last)) = (slots.first(), slots.last()) else { return };
    editor.insert_after(first.after, " num_threads((".into());
    for (line, expressions) in operands {
        let slot = slots.iter().find(|slot| slot.line >= line).unwrap_or(last);
        editor.insert_after(slot.after, format!(" {expressions},"));
    }
    editor.insert_after(
        last.after,
        format!(" {}))", marker::annotation(threads, last.line, site.column, is_implied, settings)),
    );
    for clause in clauses.iter().filter(|clause| !matches!(clause.content, Content::OpenMp)) {
        editor.blank(&tokens[clause.span.clone()]);
    }
}

/// The runs of slots with no OpenMP clause between them. The last one holds the directive's end.
fn gaps<'a>(
    tokens: &'a [Token<'a>],
    clauses: &[Clause],
    line_of: impl Fn(&Token) -> usize,
) -> Vec<Vec<Slot<'a>>> {
    let slot = |index: usize| {
        let (after, line) = (&tokens[index], line_of(&tokens[index]));
        tokens.get(index + 1).is_none_or(|next| line_of(next) > line).then_some(Slot { after, line })
    };
    let mut gaps = Vec::new();
    let mut gap = Vec::from_iter(slot(clauses.first().map_or(tokens.len(), |clause| clause.span.start) - 1));
    for clause in clauses {
        if matches!(clause.content, Content::OpenMp) {
            gaps.push(std::mem::replace(&mut gap, Vec::from_iter(slot(clause.span.end - 1))));
        } else {
            gap.extend(clause.span.clone().filter_map(slot));
        }
    }
    gaps.push(gap);
    gaps
}

/// `text` as a string literal.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
