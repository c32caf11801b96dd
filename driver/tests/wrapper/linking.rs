//! The link step, with a region that calls into another file.

use crate::project::{OPEN_SUM, Project, SUM, UNTAGGED};

#[track_caller]
fn links_and_distributes(steps: &str) {
    let project = Project::with_open_region();
    project.run_quietly(steps);
    assert_eq!(project.distributes("./a.out"), ["sum.c:3"], "{steps}");
    let sections = project.run("readelf --all --wide a.out");
    assert!(!sections.contains(".omr.unit") && !sections.contains(".omr.open"), "{steps}");
    assert!(!sections.contains("readelf:"), "{steps}\n{sections}");
    project.assert_no_temporary_files();
}

#[test]
fn every_linker_works() {
    for linker in ["bfd", "gold", "lld"] {
        links_and_distributes(&format!("omr-cc -g -fuse-ld={linker} main.c sum.c term.c"));
    }
}

#[test]
fn link_time_optimisation_works() {
    for flags in ["-flto", "-flto=thin", "-flto -fuse-ld=lld", "-flto=thin -fuse-ld=lld"] {
        links_and_distributes(&format!(
            "omr-cc -O2 {flags} -c main.c sum.c term.c 2> /dev/null; omr-cc -O2 {flags} *.o"
        ));
    }
}

#[test]
fn archives_and_partial_links_work() {
    links_and_distributes("omr-cc -c sum.c term.c; ar rc libs.a sum.o term.o; omr-cc main.c -L. -ls");
    links_and_distributes("omr-cc -r sum.c term.c -o both.o; omr-cc main.c both.o");
}

#[test]
fn shared_libraries_work() {
    links_and_distributes(
        "omr-cc -shared -fPIC sum.c term.c -o libs.so; omr-cc main.c -L. -ls -Wl,-rpath,$PWD",
    );
}

#[test]
fn collecting_sections_and_stripping_keep_the_mappers() {
    for linker in ["bfd", "lld"] {
        let flags = "-O2 -ffunction-sections -fdata-sections -Wl,--gc-sections -s";
        links_and_distributes(&format!("omr-cc -fuse-ld={linker} {flags} main.c sum.c term.c"));
    }
    links_and_distributes("omr-cc -g -no-pie main.c sum.c term.c; strip a.out");
}

#[test]
fn libgomp_means_libomp() {
    links_and_distributes(
        "omr-cc -fopenmp=libgomp main.c sum.c term.c -lgomp; ! readelf -d a.out | grep gomp",
    );
}

#[test]
fn symbols_and_debug_information_survive_the_removal_of_sections() {
    let project = Project::new(&[("a.c", UNTAGGED)]);
    for flags in ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld -Wl,--emit-relocs"] {
        let describe =
            |compiler| project.run(&format!("{compiler} -g {flags} a.c; objdump -t -r -Wl a.out | sort"));
        let without_ours = |text: String| {
            text.lines().filter(|line| !line.contains("*ABS*") && !line.contains(".omr.")).collect::<String>()
        };
        assert_eq!(without_ours(describe("omr-cc")), without_ours(describe("$CLANG")), "{flags}");
    }
}

#[test]
fn untagged_programs_link_in_every_way() {
    let project = Project::new(&[("a.c", UNTAGGED), ("bare.c", "void _start(void) { for (;;); }\n")]);
    assert_eq!(project.run("omr-cc -static a.c; ./a.out; omr-cc -static-pie a.c; ./a.out"), "hello\nhello\n");
    project.run_quietly("omr-cc -Werror a.c -o /dev/null");
    project.run_quietly("omr-cc -nostdlib bare.c; ! readelf -d a.out | grep NEEDED");
    project.run_quietly("omr-cc -nostdlib -static bare.c");
}

#[test]
fn untagged_programs_take_nothing_from_the_runtime() {
    let source = "#include <cmath>\nint main(int n, char **) { return std::sqrt(n) + std::fmod(n, 3.) + (__int128(n) << 70) / n; }";
    let project = Project::new(&[("a.cpp", source)]);
    let map = project.run("omr-c++ a.cpp -Wl,--print-map");
    assert!(!map.contains("libomr_host.a("), "{map}");
}

#[test]
fn a_static_tagged_program_is_explained() {
    Project::with_open_region().fails("omr-cc -static main.c sum.c term.c", &["[OMR134]"]);
}

#[test]
fn the_linkers_messages_appear_once() {
    let project = Project::with_open_region();
    let text = project.run("omr-cc main.c sum.c term.c -Wl,-z,nonsense");
    assert_eq!(text.matches("nonsense").count(), 1, "{text}");
    project.fails("omr-cc main.c sum.c -o incomplete", &["undefined reference to `term'"]);
    assert!(!project.path("incomplete").exists());
}

#[test]
fn a_warning_from_the_link_step_obeys_werror() {
    let project = Project::with_open_region();
    project.run_quietly("$CLANG -c term.c; omr-cc -c main.c sum.c; omr-cc -w *.o");
    assert!(project.run("omr-cc *.o").contains("sum.c:3"));
    project.fails("omr-cc -Werror *.o", &["sum.c:3"]);
    assert!(!project.path("a.out").exists());
}

#[test]
fn the_last_word_width_counts() {
    Project::with_open_region().run_quietly("omr-cc -m32 -m64 main.c sum.c term.c && OMR_STRICT=1 ./a.out");
}

#[test]
fn an_object_of_another_version_is_named() {
    for sum in [SUM, OPEN_SUM] {
        let project = Project::with_open_region();
        project.write("sum.c", sum);
        project.run_quietly("omr-cc -fPIC -c main.c sum.c term.c");
        let mut object = std::fs::read(project.path("sum.o")).unwrap();
        let version = memchr::memmem::find(&object, b"OMRBUNDL").unwrap() + 8;
        object[version] -= 1;
        project.write("sum.o", object);
        project.run_quietly("ar rc libsum.a sum.o");
        for inputs in ["main.o sum.o term.o", "main.o libsum.a term.o", "-shared sum.o term.o"] {
            project.fails(&format!("omr-cc {inputs}"), &["sum.c'; rebuild", "[OMR136]"]);
            assert!(!project.path("a.out").exists());
        }
    }
}
