//! The wrapper as a build system's compiler.

use crate::project::{MAIN, OPEN_SUM, Project, TERM};

/// `sum.c` gets its tag from a header.
fn project(build_file: &str, text: &str) -> Project {
    Project::new(&[
        ("main.c", MAIN),
        ("sum.c", "#include \"sum.h\"\n"),
        ("sum.h", OPEN_SUM),
        ("term.c", TERM),
        ("user.cpp", &format!("extern \"C\" {MAIN}")),
        (build_file, text),
    ])
}

/// Makes the header newer than what was built from it, whatever the clock's resolution.
const TOUCH_HEADER: &str = "echo >> sum.h; touch -d '+2 seconds' sum.h";

#[test]
fn make_rebuilds_only_what_changed() {
    let makefile = "CFLAGS = -O2 -MD -MF $*.d -MT $@
all: main user
main: main.o sum.o term.o
user: user.o sum.o term.o ; $(CXX) $^ -o $@
-include *.d
";
    let project = project("Makefile", makefile);
    let make = "make CC=omr-cc CXX=omr-c++";
    project.run(&format!("{make} -j2; {make} --question"));
    project.distributes("./main");
    project.distributes("./user");
    let log = project.run(&format!("{TOUCH_HEADER}; {make}"));
    assert!(log.contains("sum.c") && !log.contains("term.c"), "{log}");
}

#[test]
fn cmake_finds_openmp_and_precompiles_headers() {
    let lists = "cmake_minimum_required(VERSION 3.16)
project(sum C CXX)
find_package(OpenMP REQUIRED)
add_library(sum STATIC sum.c term.c)
target_precompile_headers(sum PRIVATE <stdio.h>)
add_executable(main main.c)
target_link_libraries(main sum)
add_executable(user user.cpp)
target_link_libraries(user sum OpenMP::OpenMP_CXX)
";
    let project = project("CMakeLists.txt", lists);
    project.run("CC=omr-cc CXX=omr-c++ cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release; ninja -C build");
    project.distributes("build/main");
    project.distributes("build/user");
    assert!(project.run("ninja -C build").contains("no work to do"));
    let log = project.run(&format!("{TOUCH_HEADER}; ninja -C build -v"));
    assert!(log.contains("/sum.c\n") && !log.contains("/term.c\n"), "{log}");
}

#[test]
fn autoconf_and_libtool_build_shared_libraries() {
    let configure = "AC_INIT([sum], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_PROG_CXX
AC_OPENMP
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
";
    let project = project("configure.ac", configure);
    // A C++ source makes libtool link with -nostdlib.
    project.write("extra.cpp", "int extra() { return 1; }\n");
    project.write(
        "Makefile.am",
        "lib_LTLIBRARIES = libsum.la
libsum_la_SOURCES = sum.c term.c extra.cpp
libsum_la_LDFLAGS = -Wl,-z,defs
bin_PROGRAMS = main
main_LDADD = libsum.la
",
    );
    let log = project.run("autoreconf -i; ./configure CC=omr-cc CXX=omr-c++; make");
    assert!(log.contains("OpenMP... -fopenmp"), "{log}");
    project.distributes("./main");
}

#[test]
fn ccache_hits_and_notices_changed_clauses() {
    let project = project("Makefile", "main: main.o sum.o term.o\n");
    let build = "rm -f *.o; ccache -z > /dev/null; make -s CC='ccache omr-cc'; ccache --print-stats";
    assert!(project.run(build).contains("\ncache_miss\t3\n"));
    assert!(project.run(build).contains("\ncache_miss\t0\n"));
    project.distributes("./main");
    project.write("sum.h", OPEN_SUM.replace(" reduction", " input(n) reduction"));
    assert!(project.run(build).contains("\ncache_miss\t1\n"));
}
