//! Misspelt tags and settings.

use crate::project::{Project, UNTAGGED};

const RIGHT: &str = "write '#pragma omp mapreduce for' [OMR107]";

/// The pragma is on line 3.
fn with_loop(pragma: &str) -> String {
    format!(
        "#define PRAGMA(text) _Pragma(#text)\nvoid f(int *a) {{\n{pragma}\nfor (int i = 0; i < 9; i++) a[i] = i;\n}}\n"
    )
}

#[test]
fn a_misspelt_tag_is_corrected_at_its_line() {
    for pragma in [
        "#pragma omp parallel mapreduce for",
        "#pragma omp MapReduce for",
        "#pragma omp map reduce for",
        "#pragma omp for mapreduce",
        "#pragma mapreduce for",
        "_Pragma(\"omp map_reduce for\")",
        "PRAGMA(omp mapreduec for)",
    ] {
        let project = Project::new(&[("a.h", &with_loop(pragma)), ("a.c", "#include \"a.h\"\n")]);
        for (command, place) in [("-c a.c", "./a.h:3"), ("-c -xc - < a.h", "<stdin>:3")] {
            let said = project.run(&format!("omr-cc {command}"));
            assert!(
                said.starts_with(&format!("{place}: warning: ")) && said.contains(RIGHT),
                "{pragma}: {said}"
            );
            assert_eq!(said.lines().count(), 1, "{pragma}: {said}");
        }
    }
}

#[test]
fn a_misspelt_tag_is_found_beside_a_right_one() {
    let text = with_loop("#pragma omp mapreduce for")
        + &with_loop("#pragma omp parallel mapreduce for").replace(" f(", " g(");
    let said = Project::new(&[("a.c", &text)]).run("omr-cc -c a.c");
    assert!(said.starts_with("a.c:8: warning: ") && said.contains(RIGHT), "{said}");
}

#[test]
fn only_what_is_compiled_is_warned_of() {
    let hidden = with_loop("#if 0\n#pragma omp MapReduce for\n#endif\n// #pragma mapreduce");
    let project = Project::new(&[("hidden.c", &hidden), ("a.c", &with_loop("#pragma mapreduce for"))]);
    project.run_quietly("omr-cc -c hidden.c; omr-cc -w -c a.c; omr-cc -E a.c > a.i");
    assert!(project.run("omr-cc -c a.i").starts_with("a.c:3: warning: "));
}

#[test]
fn the_commands_correct_a_misspelt_setting() {
    let project = Project::new(&[("a.c", UNTAGGED)]);
    for command in ["omr-cc a.c", "omr config --clang"] {
        let said = project.run(&format!("OMR_CLAGN=x {command}"));
        assert!(
            said.contains("warning: OMR_CLAGN is no setting, and is ignored; write OMR_CLANG [OMR301]"),
            "{said}"
        );
    }
    project.run_quietly("OMR_HOME=x OMR_CC_WRAPPER=1 omr-cc a.c");
}
