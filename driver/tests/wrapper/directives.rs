//! Directives, as clang sees them after translation.

use crate::project::{MAIN, Project, SUM};

const STRICT: &str = "-Wall -Wextra -pedantic -Werror";

fn loop_with(directive: &str) -> String {
    format!("int a[9], n = 9;\nvoid f(void) {{\n{directive}\n  for (int i = 0; i < 9; i++) a[i] = i;\n}}\n")
}

#[test]
fn items_of_every_shape_compile_in_every_c_standard() {
    let source = "extern int open_ended[];
struct s { int n; double *p; double own[4]; };
int f(int n, int parameter[], volatile int *shaky, double **rows, struct s s, struct s *pointer) {
  int i, grid[4][4], total = 0;
  (void)parameter, (void)shaky, (void)rows, (void)s, (void)pointer, (void)grid;
#pragma omp mapreduce for default(none) reduction(+:total) shared(n) num_threads(n + 1) \\
    input(n, open_ended[], open_ended[:n], parameter[], shaky[], rows[0:n][0:n], s, s.p[0:s.n], s.own[]) \\
    output(pointer->p[1:pointer->n], grid[1:2][:], grid[1][0:4], (*rows)[n:], total)
  for (i = 0; i < n; i++) total += i;
  return total;
}
";
    let project = Project::new(&[("a.c", source)]);
    for standard in ["c89", "c99", "c23"] {
        project.run_quietly(&format!("omr-cc -std={standard} {STRICT} -c a.c"));
    }
    // With any error, the wrapper would quietly do without hints.
    let code = project.run("omr-cc -std=c89 -S -emit-llvm -Xclang -disable-llvm-passes -o - a.c");
    assert!(code.contains("omr.input s.own") && code.contains("omr.output grid"), "{code}");
}

#[test]
fn hints_give_the_extent_of_a_section() {
    let source = "struct { int first[5], second[7]; } s; double grid[8][10];
void f(void) {
#pragma omp mapreduce input(s.first[]) output(grid[2:3][0:10])
  ;
}
";
    let code =
        Project::new(&[("a.c", source)]).run("omr-cc -S -emit-llvm -Xclang -disable-llvm-passes -o - a.c");
    for operand in ["annotation.i64.p0(i64 20,", "annotation.i64.p0(i64 240,", "i64 160)"] {
        assert!(code.contains(operand), "{operand} in {code}");
    }
}

#[test]
fn cxx_items_work_in_templates_members_and_lambdas() {
    let source = "#include <list>
#include <vector>
namespace sizes { const int count = 100; }
template <class T> struct Table {
  std::vector<T> values = std::vector<T>(sizes::count);
  std::list<T> unused;
  void fill(T *start) {
#pragma omp mapreduce for input(start[0:1], unused[]) output(values[], this->values[0:sizes::count])
    for (int i = 0; i < sizes::count; i++) values[i] = *start + i;
  }
};
int main() {
  Table<long> table;
  long start = 1, copy[100];
  table.fill(&start);
  [&] {
#pragma omp mapreduce for input(table.values.data()[0:table.values.size()]) output(copy[])
    for (int i = 0; i < 100; i++) copy[i] = table.values[i];
  }();
  return copy[99] != 100;
}
";
    let project = Project::new(&[("a.cpp", source)]);
    project.run_quietly(&format!("omr-c++ {STRICT} -Wold-style-cast -O1 a.cpp"));
    let code = project.run("omr-c++ -S -emit-llvm -Xclang -disable-llvm-passes -o - a.cpp");
    assert!(code.contains("omr.input start") && code.contains("omr.output copy"));
    assert_eq!(project.distributes("./a.out"), ["a.cpp:8", "a.cpp:17"]);
}

#[test]
fn wrong_hints_have_no_effect() {
    let source = "#define NEXT calls++
#define SHARE (n / zero)
struct s { int *p; } *nothing;
int main(void) {
  int n = 50, calls = 0, zero = 0, *null = 0, lengths[n][n];
#pragma omp mapreduce for input(nothing->p[0:n], null[0:1000000], null[0:NEXT], null[0:SHARE]) \\
    input(lengths[calls++][0:n], lengths[-n:0 - n]) output(lengths[])
  for (int i = 0; i < n; i++) lengths[i][i] = i;
  return calls || lengths[49][49] != 49;
}
";
    let project = Project::new(&[("a.c", source)]);
    project.run("omr-cc -w a.c");
    assert_eq!(project.distributes("./a.out"), ["a.c:6"]);
}

#[test]
fn a_hint_that_cannot_be_evaluated_is_dropped() {
    let source = "void f(int *a, int *uncaptured) { [a] {
#pragma omp mapreduce for input(uncaptured[0:9])
  for (int i = 0; i < 9; i++) a[i] = i;
}(); }
";
    Project::new(&[("a.cpp", source)]).run_quietly("omr-c++ -c a.cpp");
}

#[test]
fn pragma_operators_are_tags() {
    let source = "#define LOOP _Pragma(\"omp mapreduce for output(a[0:9])\")
#define PRAGMA(text) _Pragma(#text)
#define LOOP_OVER(array) PRAGMA(omp mapreduce for output(array[]))
int a[9];
int main(void) {
  LOOP for (int i = 0; i < 9; i++) a[i] = i;
  LOOP_OVER(a) for (int i = 0; i < 9; i++) a[i]++;
  _Pragma(\"omp mapreduce sections\") { a[8]++; }
  return a[8] != 10;
}
";
    let project = Project::new(&[("a.c", source)]);
    project.run_quietly(&format!("omr-cc {STRICT} a.c"));
    assert_eq!(project.distributes("./a.out"), ["a.c:6", "a.c:7", "a.c:8"]);
}

#[test]
fn errors_point_at_the_clause() {
    for (clause, message) in [
        ("input(missing[])", "undeclared identifier 'missing'"),
        ("input(a[0:missing])", "undeclared identifier 'missing'"),
        ("output(n[0:1])", "subscripted value"),
        ("private(missing)", "undeclared identifier 'missing'"),
        ("input(a[0:n)", "[OMR102]"),
        ("inputs(a)", "[OMR101]"),
        ("num_threads(0)", "[OMR104]"),
    ] {
        let source = loop_with(&format!("#pragma omp mapreduce for \\\n  {clause} \\\n  schedule(static)"));
        let project = Project::new(&[("a.c", &source)]);
        project.fails("omr-cc -c a.c", &["a.c:4:", message, "1 error generated"]);
        assert!(!project.path("a.o").exists());
    }
    let project = Project::new(&[("a.c", &loop_with("_Pragma(\"omp mapreduce data\")"))]);
    project.fails("omr-cc -c a.c", &["a.c:3:", "[OMR105]"]);
}

#[test]
fn inactive_tags_leave_openmp_off() {
    let source = "#include <omr.h>
#if 0
#pragma omp mapreduce for input(
#endif
// #pragma omp mapreduce
#define UNUSED _Pragma(\"omp mapreduce\")
#ifdef _OPENMP
#error OpenMP is on
#endif
const char *text = \"#pragma omp mapreduce\";
";
    Project::new(&[("a.c", source)]).run_quietly("omr-cc -Wall -c a.c");
}

#[test]
fn a_malformed_directive_counts_only_where_it_is_reached() {
    let source = format!("#ifdef REACHED\n#pragma omp mapreduce for input(\n#endif\n{SUM}");
    let project = Project::new(&[("a.c", &source)]);
    project.run_quietly("omr-cc -c a.c");
    project.fails("omr-cc -DREACHED -c a.c", &["a.c:2:", "[OMR102]"]);
}

#[test]
fn later_lines_and_columns_are_the_users() {
    let source = loop_with("#pragma omp mapreduce for input(a[]) \\\n output(a[]) private(missing)");
    let project = Project::new(&[("a.c", &(source + "_Static_assert(__LINE__ == 7, \"\");\n"))]);
    project.fails("omr-cc -c a.c", &["a.c:4:22: error", "1 error generated"]);
}

#[test]
fn line_endings_and_encodings_do_not_matter() {
    let continued = SUM.replace(" reduction", " /* caf\u{e9} */ \\\n reduction");
    let latin1: Vec<u8> = continued.chars().map(|letter| letter as u8).collect();
    for source in [continued.replace('\n', "\r\n").into(), format!("\u{feff}{continued}").into(), latin1] {
        let project = Project::new(&[("main.c", MAIN)]);
        project.write("sum.c", source);
        project.run_quietly("omr-cc -Wall main.c sum.c");
        assert_eq!(project.distributes("./a.out"), ["sum.c:3"]);
    }
}
