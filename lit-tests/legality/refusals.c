// RUN: omr-cc -O2 -c %s -o %t.o 2>&1 | FileCheck %s --check-prefixes=CHECK%if llvm19 %{,LLVM19%} --implicit-check-not=warning: --implicit-check-not=__builtin_annotation
// RUN: omr-cc -O0 -g -c %s -o %t.o 2>&1 | FileCheck %s --check-prefixes=CHECK%if llvm19 %{,LLVM19%} --implicit-check-not=warning:
// RUN: omr-cc -w -c %s -o %t.o 2>&1 | count 0
// RUN: not omr-cc -Werror -c %s -o %t.o
#include <omp.h>
#include <stdlib.h>

int a[100], b[100], count, *bins;
omp_lock_t lock;

static int draw(void) { return rand(); }

static int interpret(const int *code) {
  static void *const steps[] = {&&stop, &&add, &&twice};
  int value = 0;
  goto *steps[*code++];
add:
  value++;
  goto *steps[*code++];
twice:
  value *= 2;
  goto *steps[*code++];
stop:
  return value;
}

void refused(int n) {
  // CHECK: refusals.c:[[@LINE+1]]:3: warning: the region runs as plain OpenMP: `a` carries data across a barrier{{.*}} [OMR201]
  #pragma omp mapreduce
  for (int t = 0; t < n; t++)
#pragma omp for
    for (int i = 0; i < 100; i++) a[i] += t;

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}`draw`, which it calls, calls `rand`, {{.*}} [OMR202]
#pragma omp mapreduce for \
    schedule(static)
  for (int i = 0; i < 100; i++) a[i] = draw();

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}after its `ordered` block{{.*}} [OMR204]
#pragma omp mapreduce for ordered schedule(dynamic)
  for (int i = 1; i < 100; i++) {
    b[i] = i;
#pragma omp ordered
    count++;
    a[i] = b[i - 1];
  }

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}an OpenMP lock{{.*}} [OMR204]
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) if (omp_test_lock(&lock)) count++, omp_unset_lock(&lock);

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}reads `count` atomically{{.*}} [OMR206]
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    int slot;
#pragma omp atomic capture
    slot = count++;
    a[slot] = i;
  }

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}flows back into the task{{.*}} [OMR206]
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    int slot;
#pragma omp critical
    slot = count++;
    a[slot] = i;
  }

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}`count` is used both inside and outside{{.*}} [OMR206]
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
#pragma omp atomic
    count++;
    a[i] = count;
  }

  // LLVM19: refusals.c:[[@LINE+1]]:1: warning: {{.*}}no private copy{{.*}} [OMR208]
#pragma omp mapreduce for reduction(+:bins[0:4])
  for (int i = 0; i < 100; i++) bins[i % 4]++;

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}inline assembly{{.*}} [OMR209]
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) __asm__ volatile("rdtsc" : "=a"(a[i]) : : "edx");

  // CHECK: refusals.c:[[@LINE+1]]:1: warning: {{.*}}`interpret`, which it calls, has a computed `goto`{{.*}} [OMR209]
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) a[i] = interpret(b + i);
}
