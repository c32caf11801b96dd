//! Translates `omp mapreduce data` and the declaration after it.
//!
//! The array stays a declaration of its own type, so the program's use of it is checked as usual. A description
//! follows it on the same line, by which the pass finds it and the runtime binds it.

use std::sync::LazyLock;

use omr_abi::symbols::DATASET_DESCRIPTION;
use omr_abi::symbols::dataset_flags::{BLOCKS, CREATE, ROWS};

use super::editor::Editor;
use super::lexer::{self, Kind, Token};
use super::rewrite::quote;
use crate::error::{Code, Error};

const MOST_DIMENSIONS: usize = 4;

/// The body of the header's macro for the type of `value`, so that the two cannot differ.
static KIND: LazyLock<String> = LazyLock::new(|| {
    let definition = include_str!("../../../include/omr.h").split_once("#define OMR_KIND_(value)");
    definition.and_then(|(_, rest)| rest.split_once("\n#")).unwrap_or_default().0.replace("\\\n", " ")
});

#[derive(Default)]
struct Clauses<'a> {
    name: Option<&'a [Token<'a>]>,
    creates: bool,
}

struct Array<'a> {
    name: Token<'a>,
    rank: usize,
    /// How many dimensions have `:nodes`.
    scattered: usize,
}

pub fn is_data(tokens: &[Token]) -> bool {
    tokens.get(2).is_some_and(|word| word.is("data"))
}

/// `line` is the whole directive, and `following` the rest of the file.
pub fn translate(
    line: &[Token],
    following: &[Token],
    is_in_function: bool,
    is_cxx: bool,
    editor: &mut Editor,
) {
    let end = lexer::groups(following).find(|group| following[group.start].is_any(&[";", "#", "%:"]));
    let declaration =
        end.filter(|end| following[end.start].is(";")).map_or(&[][..], |end| &following[..end.end]);
    let parsed = clauses(&line[5..]).and_then(|clauses| {
        let arrays = arrays(declaration)?;
        if clauses.name.is_some() && arrays.len() > 1 {
            return Err("one name(...) cannot serve several arrays; give each a directive of its own".into());
        }
        Ok((clauses, arrays))
    });
    // Also after an error, so that it is the only one.
    let is_nodes = |tokens: &&[Token]| tokens[0].is(":") && tokens[1].is("nodes") && tokens[2].is("]");
    declaration.windows(3).filter(is_nodes).for_each(|tokens| editor.blank(&tokens[..2]));
    let (clauses, arrays) = match parsed {
        Ok(parsed) => parsed,
        Err(text) => {
            editor.blank(&line[2..]);
            let error = quote(&Error::new(Code::DataDirective, text).to_string());
            return editor.insert_before(&line[4], format!(" GCC error {error} "));
        }
    };
    editor.blank(line);

    let words = || lexer::groups(declaration).map(|group| &declaration[group.start]);
    // Clang would take a constant array without a value for zeros.
    words().filter(|word| word.is("const")).for_each(|word| editor.blank(&[*word]));
    let is_automatic = is_in_function && !words().any(|word| word.is_any(&["static", "extern"]));
    // C++ would run constructors over a definition, and so over the stored data. Within a function, though, two
    // `extern` arrays of one name would clash, so there only types such as `std::complex<double>` get that.
    let is_definition = !is_cxx || is_in_function && !words().any(|word| word.is_any(&["extern", ":", "<"]));
    if !is_definition && !words().any(|word| word.is("extern")) {
        words().filter(|word| word.is("static")).for_each(|word| editor.blank(&[*word]));
        editor.insert_before(&declaration[0], "extern ".into());
    } else if is_definition && is_automatic {
        editor.insert_before(&declaration[0], "static ".into());
    }
    for array in arrays {
        let name = clauses.name.map_or_else(|| quote(&lexer::spell(&[array.name])), lexer::spell);
        let described = describe(&array, &name, clauses.creates && !is_automatic);
        let symbol = format!("{DATASET_DESCRIPTION}{}_{}", lexer::spell(&[array.name]), array.name.start);
        let mut text = format!(
            " static const struct {{ const volatile void *array; const char *name; __SIZE_TYPE__ words[8]; }} \
             {symbol} __attribute__((used)) = {described};"
        );
        if is_cxx && is_definition {
            let error = Error::new(
                Code::DataDirective,
                "this dataset's type has a constructor or destructor; declare it outside the function",
            );
            let array = format!("__typeof__({})", lexer::spell(&[array.name]));
            text += &format!(
                " static_assert(__is_trivially_constructible({array}), {});",
                quote(&error.to_string())
            );
        }
        // A function's array is made when the function runs, not by every run of the program.
        if clauses.creates && is_automatic {
            let create = format!("__omr_create_{}", array.name.start);
            text += &format!(
                " extern int {create}(const void *) __asm__(\"omr_data_create\"); \
                 int {create}d __attribute__((unused)) = {create}(&{symbol});"
            );
        }
        editor.insert_after(&declaration[declaration.len() - 1], text);
    }
}

fn describe(array: &Array, name: &str, creates: bool) -> String {
    let variable = lexer::spell(&[array.name]);
    let level = |depth: usize| format!("{variable}{}", "[0]".repeat(depth));
    let length = |depth| {
        if depth < array.rank {
            format!("sizeof {} / sizeof {}", level(depth), level(depth + 1))
        } else {
            "0".into()
        }
    };
    let flags = [0, ROWS, BLOCKS][array.scattered.min(2)] | if creates { CREATE } else { 0 };
    let (element, lengths) =
        (level(array.rank), (0..MOST_DIMENSIONS).map(length).collect::<Vec<String>>().join(", "));
    format!(
        "{{{variable}, {name}, {{{flags}, {}, sizeof {element}, {}, {lengths}}}}}",
        KIND.replace("value", &element),
        array.rank
    )
}

fn clauses<'a>(mut tokens: &'a [Token<'a>]) -> Result<Clauses<'a>, String> {
    let mut clauses = Clauses::default();
    while let [word, rest @ ..] = tokens {
        tokens = match (word.text, lexer::closing(rest, 0)) {
            (b",", _) => rest,
            (b"create", _) if !clauses.creates => {
                clauses.creates = true;
                rest
            }
            (b"name", Some(close @ 2..)) if rest[0].is("(") && clauses.name.is_none() => {
                clauses.name = Some(&rest[1..close]);
                &rest[close + 1..]
            }
            _ => {
                let word = lexer::spell(&[*word]);
                return Err(format!(
                    "unexpected '{word}' in 'omp mapreduce data'; write name(\"...\") or create, once each"
                ));
            }
        };
    }
    Ok(clauses)
}

fn arrays<'a>(declaration: &'a [Token<'a>]) -> Result<Vec<Array<'a>>, String> {
    let not_an_array = || {
        "'omp mapreduce data' must stand before the declaration of an array, such as `int a[N];`".to_owned()
    };
    let (mut arrays, mut angles, mut wants_array) = (Vec::<Array>::new(), 0, true);
    for group in lexer::groups(declaration) {
        let (first, before) =
            (declaration[group.start], group.start.checked_sub(1).map(|at| declaration[at]));
        match (first.text, before) {
            (b"<", _) => angles += 1,
            (b">", _) => angles -= 1,
            _ if angles > 0 => {}
            (b"=", _) => return Err("a dataset cannot have an initializer; use `create`, and fill it in the program".into()),
            (b"*", _) => return Err("a dataset cannot hold pointers; store indices, or use omr_data() for a size known at run time".into()),
            (b"typedef" | b"thread_local" | b"_Thread_local" | b"__thread" | b"return", _) => return Err(not_an_array()),
            (b"," | b";", _) if wants_array => return Err(not_an_array()),
            (b",", _) => wants_array = true,
            (b"[", Some(name)) if !declaration[group.start + 1].is("[") => {
                if std::mem::take(&mut wants_array) {
                    arrays.push(Array { name: Some(name).filter(|name| name.kind == Kind::Word).ok_or_else(not_an_array)?, rank: 0, scattered: 0 });
                }
                let (array, inside) = (arrays.last_mut().ok_or_else(not_an_array)?, &declaration[group.start + 1..group.end.max(group.start + 2) - 1]);
                let nodes = inside.last_chunk::<2>().filter(|[colon, word]| colon.is(":") && word.is("nodes"));
                array.rank += 1;
                array.scattered += usize::from(nodes.is_some());
                if inside.len() == nodes.map_or(0, |_| 2) || array.rank > MOST_DIMENSIONS {
                    return Err(format!("a dataset has 1 to {MOST_DIMENSIONS} dimensions, each with a constant length; use omr_data() for others"));
                }
            }
            _ => {}
        }
    }
    Some(arrays).filter(|arrays| !arrays.is_empty()).ok_or_else(not_an_array)
}
