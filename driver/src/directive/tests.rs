use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn translate_with(text: &[u8], definitions: &str, emits_hints: bool) -> Vec<u8> {
    let mut macros = Macros::default();
    lexer::lines(&lexer::tokenize(definitions.as_bytes())).for_each(|line| macros.define(line));
    translate(
        text,
        &Settings { macros: &macros, is_cxx: false, emits_hints, joins_lines: false, tags_all: false },
    )
}

fn translated(text: &str) -> String {
    String::from_utf8(translate_with(text.as_bytes(), "", true)).unwrap()
}

fn has_hint(item: &str, definitions: &str) -> bool {
    let text = format!("#pragma omp mapreduce for input({item})");
    let result = String::from_utf8(translate_with(text.as_bytes(), definitions, true)).unwrap();
    assert!(!result.contains("GCC error"), "{result}");
    result.contains("omr.input")
}

#[test]
fn columns_and_trailing_comments_are_kept() {
    assert_eq!(
        translated("  #pragma omp mapreduce for input(x), private(y) // input(z)\n"),
        "  #pragma omp parallel  for           private(y) num_threads(( (void)sizeof((void)(x),0), \
         __builtin_annotation((int)(0), \"omr.mapreduce 0 3\"))) // input(z)\n"
    );
}

#[test]
fn the_marker_counts_physical_lines() {
    let result =
        translated("#pragma omp map_or_not\n#pragma omp mapreduce \\\r\n for /* a\nb */ num_threads(n)\n");
    assert!(result.ends_with("__builtin_annotation((int)(n), \"omr.mapreduce 2 1\")))\n"), "{result}");
}

#[test]
fn each_item_is_checked_on_its_own_line() {
    let result = translated("#pragma omp mapreduce for input(a) \\\n output(b) \\\n private(c)\n");
    let lines: Vec<_> = result.lines().collect();
    assert!(lines[0].contains("(a)") && lines[1].contains("(b)") && lines[1].contains("omr.mapreduce 1 1"));
    assert_eq!(lines[2], " private(c)");
}

#[test]
fn comments_and_strings_are_left_alone() {
    for text in [
        "/*\n#pragma omp mapreduce\n*/",
        "// \\\n#pragma omp mapreduce\n",
        "char *s = \"\\\n#pragma omp mapreduce\";",
        "auto s = R\"x(\n)\"\n#pragma omp mapreduce\n)x\";",
        "int n = 1'000; /* '\n#pragma omp mapreduce\n*/",
        "char c = '\"'; /*\n#pragma omp mapreduce\n*/",
        "#error _Pragma(\"omp mapreduce\")",
        "#pragma omp mapreducer",
    ] {
        assert_eq!(translated(text), text);
    }
}

#[test]
fn unusual_spellings_are_translated() {
    for text in [
        "\u{feff}#pragma omp mapreduce",
        "#error don't\n/**/ # /**/ pragma\tomp mapreduce sections",
        "%:pragma omp mapreduce for simd\r",
        "_Pragma(\n\"omp mapreduce for\")",
        "#define LOOP _Pragma(\"omp mapreduce for input(a[0:n])\")",
        "#define LOOP(a, ...) PRAGMA(omp mapreduce for input(a[]) __VA_ARGS__)",
    ] {
        let result = translated(text);
        assert!(result.contains("omp parallel ") && result.contains("omr.mapreduce 0 "), "{result}");
    }
}

#[test]
fn only_harmless_items_are_evaluated() {
    let definitions = "N (4 * M + 1)\nM 1 << 3\nSHARE (n / parts)\nFIELD self->field\nLOOP LOOP";
    for item in ["a[]", "a[:n]", "a[i:]", "s.p[0:s.n]", "m[1:N - 1][0:k]", "ns::a[0:ns::n]", "a[0:LOOP]"] {
        assert!(has_hint(item, definitions), "{item}");
    }
    for item in [
        "x",
        "a[3]",
        "s->p[0:n]",
        "(*p)[]",
        "f()[0:n]",
        "m[i][0:n]",
        "a[0:f(n)]",
        "a[0:*n]",
        "a[i++:n]",
        "a[0:n/k]",
        "a[0:n=1]",
        "a[0:b[1]]",
        "a[c ? 0 : 1:n]",
        "a[0:SHARE]",
        "FIELD[]",
        "r[0:n].p[0:k]",
    ] {
        assert!(!has_hint(item, definitions), "{item}");
    }
}

#[test]
fn malformed_directives_become_numbered_errors() {
    for (rest, number) in [
        ("for inputs(a)", 101),
        ("simd", 101),
        ("for;", 101),
        ("for input(a[0:n)", 102),
        ("for private(a", 102),
        ("for input", 102),
        ("for output()", 102),
        ("for input(a,)", 103),
        ("for input(a b)", 103),
        ("for input(3)", 103),
        ("for input(a[0:n:2])", 103),
        ("for input(a.)", 103),
        ("num_threads(0)", 104),
        ("num_threads((-2))", 104),
        ("num_threads(1, 2)", 104),
        ("num_threads(1) num_threads(2)", 104),
        ("data", 105),
        ("for CLAUSES", 106),
    ] {
        let text = format!("#pragma omp mapreduce {rest}");
        let result = String::from_utf8(translate_with(text.as_bytes(), "CLAUSES input(a)", true)).unwrap();
        assert!(
            result.contains("GCC error") && result.contains(&format!("[OMR{number}]")),
            "{rest}: {result}"
        );
    }
}

#[rustfmt::skip]
const FRAGMENTS: &[&[u8]] = &[
    b"\n#pragma omp mapreduce ", b"\n#pragma omp mapreduce for input(", b"_Pragma(\"omp mapreduce ",
    b"P(omp mapreduce ", b"\n#define P(a) ", b"\")", b"for ", b"input(", b"output(a[0:n])", b"num_threads(",
    b"private(a)", b"a", b"N", b"0", b"(", b")", b"[", b"]", b":", b"::", b"?", b",", b".", b"->", b"*", b" ",
    b"\\\n", b"\\\r\n", b"\\", b"\n", b"\r", b"/*", b"*/", b"//", b"\"", b"'", b"R\"(", b")\"", b"\xe9", b"\0",
];

fn soup(fragments: &'static [&'static [u8]]) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![20 => prop::sample::select(fragments).prop_map(Vec::from), 1 => any::<u8>().prop_map(|b| vec![b])];
    prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

fn valid_clauses() -> impl Strategy<Value = String> {
    let clauses =
        vec!["input(a[], x)", "output(s.p[1:n] , \\\n q->r[:2])", "private(i)", "if (n > /*\n*/ 1)"];
    let separators = vec![" ", ",", "\t", " \\\n", "\\\r\n ", "/* , */"];
    let pair = (prop::sample::select(clauses), prop::sample::select(separators));
    prop::collection::vec(pair.prop_map(|(clause, separator)| format!("{clause}{separator}")), 0..6)
        .prop_map(|all| all.concat())
}

fn line_ends(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| b"\r\n".contains(byte)).collect()
}

proptest! {
    // PROPTEST_CASES asks for a longer run.
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases.max(4000),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_keeps_its_lines(text in soup(FRAGMENTS), emits_hints: bool) {
        prop_assert_eq!(line_ends(&translate_with(&text, "N N + a", emits_hints)), line_ends(&text));
    }

    #[test]
    fn untagged_text_is_unchanged(text in soup(&FRAGMENTS[4..])) {
        prop_assert!(!mentions_tag(&text));
        prop_assert_eq!(translate_with(&text, "", true), text);
    }

    #[test]
    fn any_directive_becomes_a_marker_or_an_error(rest in soup(&FRAGMENTS[5..])) {
        let result = translate_with(&[b"#pragma omp mapreduce ", &rest[..]].concat(), "", true);
        let count = |needle: &str| memmem::find_iter(&result, needle).count();
        prop_assert_eq!(count("omr.mapreduce") + count("GCC error"), 1);
    }

    #[test]
    fn valid_clauses_give_one_balanced_directive(clauses in valid_clauses()) {
        let result = translated(&format!("#pragma omp mapreduce for {clauses} \nnext"));
        let spliced = Spliced::new(result.as_bytes());
        let tokens = spliced.tokens();
        let lines: Vec<_> = lexer::lines(&tokens).collect();
        prop_assert!(lines.len() == 2 && is_tagged_line(lines[0]));
        let outside: Vec<_> = lexer::groups(lines[0]).map(|group| lines[0][group.start]).collect();
        prop_assert_eq!(outside.iter().filter(|token| token.is("num_threads")).count(), 1);
        prop_assert_eq!(outside.iter().filter(|token| token.is("private")).count(), clauses.matches("private").count());
        prop_assert!(!outside.iter().any(|token| token.is_any(&[")", ",", "input", "output"])));
    }
}
