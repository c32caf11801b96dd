//! Decides whether a compile that assumed no tag can stand, from the headers that it read.

use super::survey::{is_system_header, read_regular};
use crate::command_line::{CommandLine, Role};
use crate::directive;
use crate::directive::lexer::{self, Spliced};
use memchr::memmem;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Makes clang write its include graph. Its other header lists either omit system headers or add them to `-MMD`.
pub fn listing_flags(list: &Path) -> Vec<OsString> {
    vec!["-Xpreprocessor".into(), "-dependency-dot".into(), "-Xpreprocessor".into(), list.into()]
}

fn mentions_tag_or_near_miss(text: &[u8]) -> bool {
    directive::mentions_tag(text) || directive::near_miss::may_be_in(text)
}

/// Whether a file could bring in a tag, or a misspelt one.
pub fn casts_doubt(text: &[u8], line: &CommandLine) -> bool {
    mentions_tag_or_near_miss(text) || (line.openmp().is_none() && openmp_changes_includes(text))
}

/// Whether the command line could bring in a tag through something that the include graph leaves out.
pub fn options_cast_doubt(line: &CommandLine) -> bool {
    let folders = || [OsStr::new(".")].into_iter().chain(line.values(Role::IncludeFolder)).map(Path::new);
    let mut forced = line.values(Role::Include).chain(line.values(Role::IncludeMacros));
    let is_doubtful_or_missing = |name: &OsStr| {
        let texts: Vec<_> = folders().filter_map(|folder| read_regular(&folder.join(name))).collect();
        texts.is_empty() || texts.iter().any(|text| casts_doubt(text, line))
    };
    line.values(Role::Define).any(|definition| mentions_tag_or_near_miss(definition.as_bytes()))
        || forced.any(is_doubtful_or_missing)
}

/// Whether any file in the include graph casts doubt. So does a graph that is missing or cannot be followed.
pub fn list_casts_doubt(graph: &[u8], line: &CommandLine) -> bool {
    graph.is_empty()
        || graph.split(|&byte| byte == b'\n').filter_map(label).any(|label| {
            // Clang strips the system root, which by default is the leading slash.
            let roots = ["", "/"].map(OsStr::new).into_iter().chain(line.values(Role::SystemRoot));
            let paths =
                roots.map(|root| PathBuf::from(OsString::from_vec([root.as_bytes(), &label].concat())));
            let files: Vec<_> = paths.filter_map(|path| Some((read_regular(&path)?, path))).collect();
            let is_doubtful = |(text, path): &(Vec<u8>, PathBuf)| {
                // The standard library tests _OPENMP, but has no tag behind it.
                if is_system_header(path) { directive::mentions_tag(text) } else { casts_doubt(text, line) }
            };
            (files.is_empty() && label != b"<stdin>") || files.iter().any(is_doubtful)
        })
}

fn label(line: &[u8]) -> Option<Vec<u8>> {
    const START: &[u8] = b"label=\"";
    let escaped = line[memmem::find(line, START)? + START.len()..].strip_suffix(b"\"];")?;
    let mut bytes = escaped.iter().copied();
    Some(
        std::iter::from_fn(|| {
            bytes.next().and_then(|byte| if byte == b'\\' { bytes.next() } else { Some(byte) })
        })
        .collect(),
    )
}

/// Whether a test of `_OPENMP` guards an `#include`, or a macro that may guard one. `<omp.h>` does not count.
fn openmp_changes_includes(text: &[u8]) -> bool {
    if memmem::find(text, b"_OPENMP").is_none() {
        return false;
    }
    let spliced = Spliced::new(text);
    let tokens = spliced.tokens();
    // For each open conditional, whether it tests _OPENMP.
    let mut conditionals = Vec::new();
    for directive in lexer::lines(&tokens).filter_map(lexer::after_hash) {
        let [name, rest @ ..] = directive else { continue };
        let tests_openmp = rest.iter().any(|token| token.is("_OPENMP"));
        let is_guarded = conditionals.contains(&true);
        match name.text {
            b"if" | b"ifdef" | b"ifndef" => conditionals.push(tests_openmp),
            b"elif" | b"elifdef" | b"elifndef" => {
                conditionals.last_mut().into_iter().for_each(|last| *last |= tests_openmp)
            }
            b"endif" => drop(conditionals.pop()),
            b"define" | b"undef" if is_guarded || tests_openmp => return true,
            b"include" | b"include_next"
                if is_guarded && !["<omp.h>", "\"omp.h\""].contains(&&*lexer::spell(rest)) =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_guarded_includes_and_macros_depend_on_openmp() {
        assert!(openmp_changes_includes(b"#ifdef _OPENMP\n#if A\n#endif\n#include \"loops.h\"\n#endif\n"));
        assert!(openmp_changes_includes(b"#if A\n#elif defined(_OPENMP)\n#define PARALLEL\n#endif\n"));
        assert!(!openmp_changes_includes(
            b"#ifdef _OPENMP\n#include <omp.h>\nint a;\n#endif\n#include <b.h>\n"
        ));
    }

    #[test]
    fn labels_are_unescaped() {
        assert_eq!(label(br#"  header_1 [ shape="box", label="a \{b\}\".h"];"#).unwrap(), b"a {b}\".h");
        assert_eq!(label(b"  header_0 -> header_1;"), None);
    }
}
