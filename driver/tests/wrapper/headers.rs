//! Tags that a source file does not show by itself.

use crate::project::{MAIN, Project, SUM};

#[test]
fn a_tag_is_found_however_its_header_is_reached() {
    let project = Project::new(&[("in clude/sum \u{e9}.h", SUM), ("main.c", MAIN)]);
    project.write("user.c", format!("#include <sum \u{e9}.h>\n{MAIN}"));
    for arguments in [
        "-I 'in clude' user.c",
        "-isystem \"$PWD/in clude\" -MMD user.c",
        "-fopenmp -I 'tmp/../in clude' user.c",
        "-I 'in clude' -include 'sum \u{e9}.h' main.c",
    ] {
        project.run_quietly(&format!("omr-cc -Wall -Werror {arguments}"));
        assert_eq!(project.distributes("./a.out"), ["sum \u{e9}.h:3"], "{arguments}");
    }
    assert!(!project.run("cat user.d").contains("sum"));
}

#[test]
fn a_header_has_one_identity_under_all_its_names() {
    let project = Project::new(&[("real/sum.h", &format!("#pragma once\n{SUM}"))]);
    project.write("main.c", format!("#include \"link/sum.h\"\n#include \"real/sum.h\"\n{MAIN}"));
    project.run_quietly("ln -s real link; omr-cc main.c");
    assert_eq!(project.distributes("./a.out"), ["sum.h:4"]);
}

#[test]
fn a_header_behind_openmp_counts() {
    let project = Project::new(&[
        ("main.c", &format!("#include \"choose.h\"\n{MAIN}")),
        ("choose.h", "#ifdef _OPENMP\n#include \"sum.h\"\n#else\nlong sum(int n) { return n; }\n#endif\n"),
        ("sum.h", SUM),
    ]);
    project.run_quietly("omr-cc main.c");
    assert_eq!(project.distributes("./a.out"), ["sum.h:3"]);
}

#[test]
fn the_public_header_is_a_tag_when_used() {
    let sum = SUM.replace("mapreduce for", "parallel for OMR_MAPREDUCE");
    let project = Project::new(&[("main.c", &format!("#include <omr.h>\n{sum}{MAIN}"))]);
    project.run_quietly("omr-cc -Wall main.c");
    assert_eq!(project.distributes("./a.out"), ["main.c:4"]);
}

#[test]
fn warnings_appear_once() {
    let project = Project::new(&[("main.c", "#warning once\n#include \"sum.h\"\n"), ("sum.h", SUM)]);
    let text = project.run("omr-cc -Wall -fno-caret-diagnostics -c main.c");
    assert_eq!(text.lines().count(), 1, "{text}");
}

#[test]
fn precompiled_headers_mix_with_tags() {
    let by_macro = SUM.replace("#pragma omp mapreduce for reduction(+:s)", "LOOP");
    for (header, source) in [
        (SUM, ""),
        ("#include <stddef.h>\nstruct once { int a; };\n", SUM),
        ("#define LOOP _Pragma(\"omp mapreduce for reduction(+:s)\")\n", &by_macro),
    ] {
        let project = Project::new(&[("all.h", header), ("main.c", &format!("{source}{MAIN}"))]);
        for (build, using) in [
            ("-x c-header all.h -o other.pch", "-include-pch other.pch"),
            ("all.h -o all.h.gch", "-include all.h"),
            ("-fopenmp all.h -o all.h.gch", "-fopenmp -include all.h"),
        ] {
            project.run_quietly(&format!("omr-cc {build}; omr-cc {using} main.c"));
            assert_eq!(project.distributes("./a.out").len(), 1, "{header} {using}");
        }
    }
}

#[test]
fn untagged_code_really_uses_its_precompiled_header() {
    let project = Project::new(&[("all.h", "#define VALUE 1\n"), ("a.c", "int a = VALUE;\n")]);
    project.run_quietly("omr-cc all.h -o all.h.gch; omr-cc -include all.h -c a.c");
    project.fails("echo >> all.h; omr-cc -include all.h -c a.c", &["has been modified"]);
}

#[test]
fn a_semicolon_in_a_tagged_files_path_is_explained() {
    Project::new(&[("a;b.c", SUM)]).fails("omr-cc -c 'a;b.c'", &["a;b.c", "[OMR135]"]);
    let project = Project::new(&[("a;b.h", SUM), ("a.c", "#include \"a;b.h\"\n")]);
    project.fails("omr-cc -c a.c", &["a;b.h", "[OMR135]"]);
    assert!(!project.path("a.o").exists());
}
