// One build names every obstacle, with its chain of calls and its line, without -g.
// RUN: cd %S && omr-cc -O2 explain.c -o %t 2>&1 | FileCheck %s --check-prefix=BUILD
// RUN: %may_fall_back %t
// RUN: omr explain %t %t.stats | FileCheck %s
// RUN: not omr explain %s 2>&1 | grep 'name a program or library'
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int draw(void) { return rand(); }
static int noise(int scale) { return draw() % scale; }
static void complain(void) { system("true"); }
double out[100];

int main(void) {
  // BUILD: explain.c:[[@LINE+11]]:{{.*}}runs as plain OpenMP: `draw`, which it calls, calls `rand`{{.*}}[OMR202]
  // BUILD-NEXT: in the region at explain.c:[[@LINE+12]] → `noise` at explain.c:11 → `draw` at explain.c:10
  // BUILD-NEXT: also, a task would run on the host if it got here: `complain`, which it calls, calls `system`
  // BUILD-NEXT: in the region at explain.c:[[@LINE+11]] → `complain` at explain.c:12

  // CHECK: explain.c:[[@LINE+6]]: runs as plain OpenMP
  // CHECK-NEXT: keeps the region on the host: `draw`{{.*}}make the call outside the region
  // CHECK-NEXT: in the region at {{.*}} → `draw` at explain.c:10
  // CHECK-NEXT: sends a task to the host, if it gets there: `complain`
  // CHECK-NEXT: in the region
  // CHECK-NEXT: in the run: {{.*}} 1 entry as plain OpenMP
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    out[i] = noise(i + 1);
    if (out[i] < 0) complain();
  }

  // CHECK: explain.c:[[@LINE+5]]: can run on workers
  // CHECK-NEXT: sends a task to the host, if it gets there: `complain`
  // CHECK-NEXT: in the region
  // CHECK-NEXT: in the run: {{.*}} on processes
  // CHECK-NEXT: 1 of 100 tasks ran on the host
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (i == 70) complain();

  // CHECK: explain.c:[[@LINE+4]]: can run on workers
  // CHECK-NEXT: slows it: it has only one task for each thread, since {{.*}}; raise OMP_NUM_THREADS
  // CHECK-NEXT: in the run: never entered
  if (time(NULL) < 0)
#pragma omp mapreduce
    puts("hello");
}
