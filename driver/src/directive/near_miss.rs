//! Recognises a pragma that was meant as a tag and is none. Clang would ignore it, or most of it, without a word.

use super::lexer::{self, Kind, Token};
use memchr::{memchr_iter, memmem};

const TAG: &str = "mapreduce";
/// With three, `reduce` would count.
const MOST_TYPOS: usize = 2;
/// What may have been meant as `omp`, in any case. After other words, such as `region` or `mark`, comes free text.
const NAMESPACES: [&str; 5] = ["omp", "omr", "opm", "openmp", "openmr"];

/// Whether these words, run together, are nearly the tag.
fn resembles_tag<'a>(words: impl IntoIterator<Item = &'a [u8]>) -> bool {
    let letters = words.into_iter().flatten().filter(|byte| byte.is_ascii_alphanumeric());
    let word: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    let bare = NAMESPACES.iter().find_map(|namespace| word.strip_prefix(namespace)).unwrap_or(&word);
    bare.len().abs_diff(TAG.len()) <= MOST_TYPOS && strsim::osa_distance(bare, TAG) <= MOST_TYPOS
}

/// Whether the preprocessor might find a near miss in this text. Fast, since every header is asked.
pub fn may_be_in(text: &[u8]) -> bool {
    let starts_word = |&at: &usize| at == 0 || !text[at - 1].is_ascii_alphabetic();
    let pragmas = ["ragma", "RAGMA"].into_iter().flat_map(|word| memmem::find_iter(text, word));
    pragmas.chain(memmem::find_iter(text, "omp").filter(starts_word)).any(|start| {
        let rest = &text[start..];
        let end = memchr_iter(b'\n', rest).find(|&end| !rest[..end].trim_ascii_end().ends_with(b"\\"));
        let line = rest[..end.unwrap_or(rest.len())].split(|byte| !byte.is_ascii_alphanumeric());
        let words: Vec<_> = line.filter(|word| !word.is_empty()).collect();
        (1..=2).flat_map(|count| words.windows(count)).any(|words| resembles_tag(words.iter().copied()))
    })
}

/// The right spelling of a line of preprocessed text, if it is a near miss.
pub fn correct(line: &[Token]) -> Option<String> {
    let (pragma, tokens) = lexer::after_hash(line)?.split_first()?;
    if !pragma.is("pragma") || super::is_tag(tokens) {
        return None;
    }
    let has_namespace = tokens
        .first()
        .is_some_and(|first| NAMESPACES.iter().any(|name| first.text.eq_ignore_ascii_case(name.as_bytes())));
    let tokens = &tokens[usize::from(has_namespace)..];
    // Within brackets are the program's own names. The tag may be in up to three tokens, as in `map-reduce`.
    let starts =
        lexer::groups(tokens).map(|group| group.start).take(if has_namespace { usize::MAX } else { 1 });
    let tag = starts.flat_map(|start| (1..=3).map(move |count| start..start + count)).find(|span| {
        tokens.get(span.clone()).is_some_and(|words| {
            words[0].kind == Kind::Word
                && words.iter().all(|word| word.kind == Kind::Word || word.is("-"))
                && resembles_tag(words.iter().map(|word| word.text))
        })
    })?;
    let rest = [&tokens[..tag.start], &tokens[tag.end..]].map(|part| match part {
        [parallel, rest @ ..] if parallel.is("parallel") => lexer::spell(rest),
        _ => lexer::spell(part),
    });
    let parts = ["#pragma omp", TAG, &rest[0], &rest[1]];
    Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrected(pragma: &str) -> Option<String> {
        correct(&lexer::tokenize(format!("#pragma {pragma}").as_bytes()))
    }

    #[test]
    fn near_misses_are_found_and_corrected() {
        for pragma in [
            "omp parallel mapreduce for",
            "omp parallel for mapreduce",
            "omp for mapreduce",
            "omp MapReduce for",
            "omp map_reduce for",
            "omp map reduce for",
            "omp map-reduce parallel for",
            "omp mapredcue for",
            "omp mapreduc for",
            "omp parallel for OMR_MAPREDUCE",
            "OMP mapreduce for",
            "omr mapreduce for",
            "omp_mapreduce for",
            "mapreduce for",
        ] {
            let right = corrected(&format!("{pragma} reduction(+:s)"));
            assert_eq!(right.as_deref(), Some("#pragma omp mapreduce for reduction(+:s)"), "{pragma}");
            assert!(may_be_in(format!("int a;\n#pragma \\\n {pragma}\n").as_bytes()), "{pragma}");
        }
    }

    #[test]
    fn other_pragmas_are_left_alone() {
        for pragma in [
            "omp mapreduce for",
            "omp critical(mapreduce)",
            "omp parallel for reduction(+:map_reduce)",
            "omp target map(a) reduction(+:s)",
            "omp declare mapper(struct s v) map(v)",
            "region MapReduce",
            "mark - MapReduce",
            "omp",
            "",
        ] {
            assert_eq!(corrected(pragma), None, "{pragma}");
        }
        assert!(!may_be_in(b"#pragma once\nint compare(MapReduce a);\n#pragma omp for reduction(+:s)"));
    }
}
