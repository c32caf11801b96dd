//! Finding clang and OpenMR's own files, and `omr config`.

use crate::project::{MAIN, Project, SUM, UNTAGGED};

fn project_with_old_clang() -> Project {
    let project = Project::new(&[("old/clang", "#!/bin/sh\necho 14.0.6\n"), ("a.c", UNTAGGED)]);
    project.run("chmod +x old/clang; cp old/clang old/clang-19; cp old/clang old/clang-22");
    project
}

#[test]
fn questions_get_clangs_answers() {
    let project = Project::new(&[]);
    for question in ["-v", "--version", "-dumpmachine", "-print-file-name=libc.so"] {
        assert_eq!(project.run(&format!("omr-cc {question}")), project.run(&format!("$CLANG {question}")));
    }
}

#[test]
fn a_wrong_clang_first_on_path_is_passed_over() {
    assert_eq!(project_with_old_clang().run("PATH=$PWD/old:$PATH omr-cc a.c; ./a.out"), "hello\n");
}

#[test]
fn a_wrong_chosen_clang_is_named_with_the_right_version() {
    let project = project_with_old_clang();
    project.fails(
        "OMR_CLANG=old/clang omr-cc a.c",
        &["needs clang 19", "old/clang is version 14.0.6", "[OMR120]"],
    );
    project.fails("OMR_CLANG=nowhere omr-cc a.c", &["nowhere", "[OMR120]"]);
}

#[test]
fn the_wrapper_works_through_links_but_not_as_a_lone_copy() {
    let project =
        Project::new(&[("a.cpp", "#include <string>\nint main() { return std::string().size(); }\n")]);
    project.run_quietly(
        "ln -s \"$(command -v omr-cc)\" clang++; ln -s clang++ clang; PATH=$PWD:$PATH clang++ a.cpp; ./a.out",
    );
    project.fails("cp \"$(command -v omr-cc)\" copy; ./copy -c a.cpp", &["is missing", "[OMR121]"]);
}

#[test]
fn own_options_reach_the_pass_through_the_environment() {
    let spy = "#!/bin/sh\n[ \"$1\" = -dumpversion ] || echo $OMR_CC_WRAPPER $OMR_CC_TARGETS $OMR_CC_SAFE >> log\nexec $CLANG \"$@\"\n";
    let project = Project::new(&[("a.c", UNTAGGED), ("spy", spy)]);
    let options = "-fomr-targets=x86-64,x86-64-v3 -fomr-safe=crc32 -fomr-safe='gsl_*'";
    let log = project.run(&format!("chmod +x spy; OMR_CLANG=./spy omr-cc {options} -c a.c; cat log"));
    assert_eq!(log, "1 x86-64,x86-64-v3 crc32,gsl_*\n");
    project.fails("omr-cc -fomr-targets=sparc a.c", &["sparc", "x86-64-v3", "[OMR130]"]);
}

#[test]
fn config_is_enough_for_plain_clang() {
    let sum = SUM.replace("mapreduce for", "parallel for OMR_MAPREDUCE");
    let project = Project::new(&[("a.c", &format!("#include <omr.h>\n{sum}{MAIN}"))]);
    let plugin = "$(dirname \"$(command -v omr)\")/libomr.so";
    project.run_quietly(&format!(
        "$CLANG -fopenmp -fpass-plugin={plugin} $(omr config --cflags) a.c $(omr config --libs)"
    ));
    assert_eq!(project.distributes("./a.out"), ["a.c:4"]);
}

#[test]
fn the_plugin_is_that_of_the_clang() {
    let project = Project::new(&[("a.c", UNTAGGED)]);
    for major in [19, 22] {
        let chosen =
            project.run(&format!("export OMR_CLANG=clang-{major}; omr-cc -c a.c; omr config --plugin"));
        assert!(chosen.ends_with(&format!("/libomr-{major}.so\n")), "{chosen}");
    }
}

#[test]
fn a_clang_without_its_plugin_is_named() {
    let project = Project::new(&[("a.c", UNTAGGED)]);
    project.run("cp \"$(command -v omr-cc)\" .; touch libomr-19.so");
    project.fails("OMR_CLANG=clang-22 ./omr-cc -c a.c", &["built again with llvm-22-dev", "[OMR120]"]);
}
