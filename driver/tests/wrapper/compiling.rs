//! The ways of calling a compiler.

use crate::project::{MAIN, Project, SUM, UNTAGGED};

fn project() -> Project {
    Project::new(&[("main.c", MAIN), ("sum.c", &SUM.replace(" reduction", " \\\n reduction"))])
}

#[test]
fn every_intermediate_form_keeps_the_tag() {
    let project = project();
    for steps in [
        "omr-cc -c main.c sum.c; omr-cc main.o sum.o",
        "omr-cc -S sum.c; omr-cc main.c sum.s",
        "omr-cc -E sum.c > sum.i; omr-cc main.c sum.i",
        "$CLANG -E sum.c -o plain.i; omr-cc main.c plain.i",
        "omr-cc -c -emit-llvm sum.c; omr-cc main.c sum.bc",
        "rm sum.[ios]; omr-cc -save-temps main.c sum.c; test -s sum.i -a -s sum.s -a -s sum.o",
        "omr-c++ -x c++ main.c sum.c",
    ] {
        project.run_quietly(&format!("rm -f a.out; {steps}"));
        assert_eq!(project.distributes("./a.out"), ["sum.c:3"], "{steps}");
    }
    project.assert_no_temporary_files();
}

#[test]
fn sources_come_from_standard_input_and_pipes() {
    let project = project();
    for command in [
        "omr-cc main.c -x c - < sum.c",
        "echo '#include \"sum.c\"' | omr-cc -x c - -x none main.c",
        "omr-cc main.c -x c <(cat sum.c)",
    ] {
        project.run_quietly(command);
        assert_eq!(project.distributes("./a.out").len(), 1, "{command}");
    }
    assert_eq!(project.run("echo __STDC__ | omr-cc -E -P -").trim(), "1");
}

#[test]
fn preprocessing_prints_once() {
    let project = project();
    assert_eq!(project.run("echo '#include \"sum.c\"' > a.c; omr-cc -E a.c").matches("long sum").count(), 1);
    project.run_quietly("omr-cc -fsyntax-only a.c sum.c; test ! -e a.o");
}

#[test]
fn side_files_match_clangs() {
    let project = project();
    project.write("a.c", "#include <stddef.h>\n#include \"sum.c\"\n");
    for arguments in [
        "-c -MD ../a.c",
        "-c -MMD -MP -MF deps -MT 'the target' ../a.c -o b.o",
        "-c -Wp,-MMD,deps ../a.c",
        "-MM ../a.c ../main.c -MF deps",
        "-MMD ../main.c ../a.c",
        "-MMD -g -gsplit-dwarf ../main.c ../a.c -o program",
    ] {
        let files = |compiler| {
            project.run(&format!("rm -rf out; mkdir out; cd out; {compiler} {arguments}; ls; cat /dev/null $(ls | grep -E '\\.d$|deps')"))
        };
        assert_eq!(files("omr-cc"), files("$CLANG"), "{arguments}");
    }
}

#[test]
fn response_files_nest_and_keep_quotes() {
    let project = Project::new(&[
        ("a dir/it's.c", &format!("{SUM}_Static_assert(sizeof TEXT == 6, \"\");\n")),
        ("main.c", MAIN),
        ("outer", "@inner\r\n-fomr-targets=x86-64 -o 'the program'"),
        ("inner", r#""a dir/it's.c" main.c "-DTEXT=\"a 'b'\"""#),
    ]);
    project.run_quietly("omr-cc @outer");
    assert_eq!(project.distributes("'./the program'"), ["it's.c:3"]);
    project.fails("echo ' @outer' >> inner; omr-cc @outer", &["[OMR133]"]);
}

#[test]
fn a_command_line_may_be_longer_than_the_kernel_allows() {
    let project = project();
    project.write("flags", format!("-DLONG={}", "x".repeat(200_000)));
    project.run_quietly("omr-cc @flags main.c sum.c");
    project.distributes("./a.out");
}

#[test]
fn untagged_code_is_clangs_code() {
    let project = Project::new(&[("a.c", UNTAGGED)]);
    let build = |compiler| project.run(&format!("{compiler} -O2 a.c; readelf -x .text -d a.out"));
    assert_eq!(build("omr-cc"), build("$CLANG"));
}

#[test]
fn untagged_code_starts_clang_once() {
    let project =
        Project::new(&[("a.c", UNTAGGED), ("spy", "#!/bin/sh\necho \"$1\" >> log\nexec $CLANG \"$@\"\n")]);
    assert_eq!(project.run("chmod +x spy; OMR_CLANG=./spy omr-cc -c a.c; grep -vc dumpversion log"), "1\n");
}

#[test]
fn failures_are_clangs() {
    let project = Project::new(&[("a.c", "int a = missing;\n"), ("b.c", "int b = absent;\n")]);
    project.fails("omr-cc a.c b.c", &["a.c:1:9", "b.c:1:9"]);
    project.fails("omr-cc -c nowhere.c", &["no such file or directory: 'nowhere.c'"]);
    project.fails("omr-cc", &["no input files"]);
    project.fails("omr-cc a.c -o", &["argument to '-o' is missing"]);
    project.assert_no_temporary_files();
}

#[test]
fn builds_are_reproducible() {
    let project = Project::with_open_region();
    for flags in ["-O2 -g -grecord-command-line", "-O2 -flto=thin -fuse-ld=lld"] {
        let build =
            format!("omr-cc {flags} main.c sum.c term.c; omr-cc -c -g sum.c; cat a.out sum.o | cksum");
        assert_eq!(
            project.run(&build),
            project.run(&format!("exec 3< main.c; TMPDIR=$PWD; {build}")),
            "{flags}"
        );
    }
}

#[test]
fn a_terminated_build_leaves_nothing_behind() {
    let slow =
        "#!/bin/sh\n[ \"$1\" = -dumpversion ] && exec $CLANG \"$1\"\nkill -TERM $PPID\nexec sleep 60\n";
    let project = Project::new(&[("a.c", UNTAGGED), ("slow", slow)]);
    let text = project.run("chmod +x slow; OMR_CLANG=./slow omr-cc a.c || echo status $?");
    assert!(text.contains("status 143"), "{text}");
    project.assert_no_temporary_files();
}
