//! The expressions inside the `num_threads` clause that marks a region for the pass.

use super::Settings;
use super::lexer::{self, Kind, Token};
use super::parser::Item;

/// Values of `__builtin_classify_type`. Arrays count as pointers.
const POINTER_CLASS: u8 = 5;
const RECORD_CLASS: u8 = 12;

/// The last operand: the user's thread count or 0, where the directive starts, and whether only `-fomr-all` has tagged it.
pub fn annotation(
    threads: Option<&[Token]>,
    lines_below: usize,
    column: usize,
    is_implied: bool,
    settings: &Settings,
) -> String {
    let count = threads.map_or("0".into(), lexer::spell);
    // The cast alone would accept a pointer or a fraction.
    let check = if threads.is_some() { type_check(&format!("({count})%2")) + ", " } else { String::new() };
    let implied = if is_implied { " implied" } else { "" };
    let count = cast("static", "int", &count, settings);
    format!("{check}__builtin_annotation({count}, \"omr.mapreduce {lines_below} {column}{implied}\")")
}

/// Operands that make clang look up every name in the item, without evaluating anything.
pub fn checks(item: &Item, settings: &Settings) -> Vec<String> {
    let mut element = String::new();
    let mut bounds = Vec::new();
    let mut next = 0;
    for section in &item.sections {
        element += &lexer::spell(&item.tokens[next..section.span.start]);
        next = section.span.end;
        let given = [section.lower, section.length].into_iter().filter(|bound| !bound.is_empty());
        bounds.extend(given.map(|bound| format!("\"\"[{}]", lexer::spell(bound))));
        // `c[]` also suits a container that has no subscript operator.
        if settings.is_cxx && section.span.len() == 2 && next == item.tokens.len() {
            let is_record = format!("__builtin_classify_type({element})=={RECORD_CLASS}");
            element = format!("__builtin_choose_expr({is_record},\"\",{element})");
        }
        element += "[0]";
    }
    element += &lexer::spell(&item.tokens[next..]);
    std::iter::once(element).chain(bounds).map(|expression| type_check(&expression)).collect()
}

/// The comma keeps `sizeof` from needing a complete type, and from evaluating a variable-length array.
fn type_check(expression: &str) -> String {
    format!("(void)sizeof((void)({expression}),0)")
}

/// Operands that tell the pass where a section lies, if working that out can have no effect on the program.
pub fn hints(clause: &Token, item: &Item, settings: &Settings) -> Vec<String> {
    let Some(rows) = item.sections.first() else { return Vec::new() };
    let path = &item.tokens[..rows.span.start];
    let only_sections_follow =
        path.len() + item.sections.iter().map(|s| s.span.len()).sum::<usize>() == item.tokens.len();
    let is_safe = settings.macros.all_expansions(path, is_plain_path)
        && [rows.lower, rows.length]
            .iter()
            .all(|bound| settings.macros.all_expansions(bound, is_plain_arithmetic));
    if !(only_sections_follow && is_safe) {
        return Vec::new();
    }

    let name = lexer::spell(path).replace(' ', "");
    let if_pointer = |then: &str, otherwise: &str| {
        format!("__builtin_choose_expr(__builtin_classify_type({name})=={POINTER_CLASS},{then},{otherwise})")
    };
    // The branch that is not chosen must compile too, so a string stands in for a container.
    let base = if_pointer(&name, "\"\"");
    let unsigned = |kind, expression: &str| cast(kind, "__SIZE_TYPE__", expression, settings);
    let size_of = |count: &[Token]| format!("{}*sizeof({base}[0])", unsigned("static", &lexer::spell(count)));
    let mut address = unsigned("reinterpret", &base);
    if !rows.lower.is_empty() {
        address += &format!("+{}", size_of(rows.lower));
    }
    let bytes = match (rows.lower, rows.length) {
        // Both give 0 for an unknown size. The first stops at a member's end; the second knows variable lengths.
        ([], []) if name.contains('.') => {
            format!("__builtin_object_size({},3)", as_void_pointer(&base, settings))
        }
        ([], []) => format!("__builtin_dynamic_object_size({},2)", as_void_pointer(&base, settings)),
        (_, []) => "0".into(),
        (_, length) => size_of(length),
    };
    let annotate = |value: &str, text: &str| {
        format!("(void)__builtin_annotation({}, \"{text}\")", cast("static", "long", value, settings))
    };
    let label = format!("omr.{} {name}", lexer::spell(&[*clause]));
    vec![annotate(&if_pointer(&address, "0"), &label), annotate(&bytes, "omr.bytes")]
}

fn is_plain_path(tokens: &[Token]) -> bool {
    !tokens.is_empty() && tokens.iter().all(|token| token.kind == Kind::Word || token.is_any(&[".", ":"]))
}

/// Names and numbers joined by `+`, `-`, `*` and `<<`: nothing that calls, assigns, dereferences or divides.
fn is_plain_arithmetic(tokens: &[Token]) -> bool {
    let mut wants_operand = true;
    let mut rest = tokens;
    while let [token, after @ ..] = rest {
        let is_doubled = after.first().is_some_and(|next| next.text == token.text);
        (wants_operand, rest) = match (token.text, wants_operand) {
            (_, true) if matches!(token.kind, Kind::Word | Kind::Number) => (false, after),
            (b"(", true) => (true, after),
            (b")", false) => (false, after),
            (b"+" | b"-" | b"*" | b".", false) if !is_doubled => (true, after),
            (b"<" | b":", false) if is_doubled => (true, &after[1..]),
            _ => return false,
        };
    }
    tokens.is_empty() || !wants_operand
}

/// In C++ a named cast of the given `kind`, for the sake of `-Wold-style-cast`.
fn cast(kind: &str, type_name: &str, expression: &str, settings: &Settings) -> String {
    if settings.is_cxx {
        format!("{kind}_cast<{type_name}>({expression})")
    } else {
        format!("({type_name})({expression})")
    }
}

/// C++ refuses to drop `volatile` and the file is then compiled without hints; C would warn.
fn as_void_pointer(pointer: &str, settings: &Settings) -> String {
    if settings.is_cxx { pointer.into() } else { format!("(const void*){pointer}") }
}
