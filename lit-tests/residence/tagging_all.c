// RUN: omr-cc -O2 -fomr-all -Werror -Rpass=omr %s -o %t 2>&1 | FileCheck %s --implicit-check-not=warning
// RUN: rm -f %t.stats; env OMR_ENGINE=processes OMR_PLACEMENT=engine OMR_STATS=%t.stats %t | FileCheck %s --check-prefix=RESULT
// RUN: %python -c "import json; [print(e['region'][-2:], e['engine']) for e in map(json.loads, open('%t.stats'))]" | FileCheck %s --check-prefix=PLACES
// Each outermost `parallel` counts as tagged, and one that must stay on the host gets no warning.
#include <omp.h>
#include <stdio.h>

#define EACH _Pragma("omp parallel for")

int main(void) {
  static long a[40][40];
  long sum = 0, ticket = 0;
#ifdef NEVER
#pragma omp parallel for schedule(dynamic)
#else
#pragma omp parallel for
#endif
  for (int i = 0; i < 40; i++) {
#pragma omp parallel for
    for (int j = 0; j < 40; j++) a[i][j] = i * j;
  }
  EACH
  for (int i = 0; i < 40; i++) a[i][i]++;
  // CHECK: tagging_all.c:[[@LINE+1]]:1: remark: the region runs as plain OpenMP
#pragma omp parallel for
  for (int i = 0; i < 40; i++) {
    long own;
#pragma omp atomic capture
    own = ticket++;
    a[own][0] += own;
  }
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < 1600; i++) sum += a[i / 40][i % 40];
#define TEXT(words) #words
#define PRAGMA(words) _Pragma(#words)
#define PARALLEL(clause) PRAGMA(omp parallel clause)
  PARALLEL(num_threads(1))
  printf("%ld %s.\n", sum, TEXT(omp parallel for));
  PRAGMA(omp parallel for)
  for (int i = 0; i < 40; i++) a[i][i]++;
}
// RESULT: 609220 omp parallel for.
// PLACES: 16 processes
// PLACES-NEXT: 22 processes
// PLACES-NEXT: 25 off
// PLACES-NEXT: 32 processes
// PLACES-NEXT: 39 processes
