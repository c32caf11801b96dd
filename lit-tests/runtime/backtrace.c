// Under -g a crash names the user's lines, wherever the task runs, and whichever file they are in.
// DEFINE: %{crashes} = FileCheck %s --check-prefixes=CRASH,STORE
// RUN: for level in 0 2; do omr-cc -g -O$level %s %S/Inputs/store.c -o %t || exit 1; \
// RUN:   %on_workers not %t 2>&1 | %{crashes} && not --crash %t 2>&1 | %{crashes} || exit 1; \
// RUN: done
// RUN: %on_arm not %t 2>&1 | %{crashes}
// RUN: %on_workers not %t library 2>&1 | FileCheck %s --check-prefixes=CRASH,LIBRARY
// RUN: %on_workers not --crash %t abort now 2>&1 | FileCheck %s --check-prefix=ABORT
// RUN: %stats %t.stats 'engine == "processes"'
// RUN: omr-cc -O2 %s %S/Inputs/store.c -o %t && %on_workers not %t 2>&1 | grep 'build with -g for a backtrace'
// CRASH: crashed {{.*}}with a segmentation fault{{.*}} [OMR303]
#include <stdlib.h>
#include <string.h>

void store(int *target, int value);
int *targets[1000], cells[1000];

static void visit(int i, int mode) {
  // STORE-NEXT: #0 store at {{.*}}Inputs/store.c:2{{$}}
  // STORE-NEXT: #1 visit at {{.*}}backtrace.c:[[@LINE+1]]{{$}}
  if (mode == 1) store(targets[i], i);
  // LIBRARY-NEXT: #0 {{.*}} at {{.*}}libc.so
  // LIBRARY-NEXT: #1 visit at {{.*}}backtrace.c:[[@LINE+1]]{{$}}
  if (mode == 2) cells[i] = strlen((char *)targets[i]);
  // ABORT: #0 visit at {{.*}}backtrace.c:[[@LINE+1]]{{$}}
  if (mode == 3 && i == 777) abort();
  cells[i]++;
}

int main(int mode, char **arguments) {
  static int zero;
  for (int i = 0; i < 1000; i++) targets[i] = i == 777 ? 0 : mode == 1 ? &cells[i] : &zero;
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++)
    // CRASH-NEXT: #2 the region at {{.*}}backtrace.c:[[@LINE+2]]{{$}}
    // CRASH-NOT: #3
    visit(i, mode);
}
