// Floating-point results depend on the loop and OMR_TASKS alone.
// RUN: omr-cc -O2 %s -o %t && omr-cc -O0 -g %s -o %t.O0
// RUN: env OMP_NUM_THREADS=1 %t > %t.wanted
// RUN: env OMP_NUM_THREADS=5 OMR_VARIANT=x86-64 %t | diff - %t.wanted
// RUN: %on_workers env OMR_WORKERS=1 %t | diff - %t.wanted
// RUN: %on_workers env OMR_WORKERS=3 %t.O0 | diff - %t.wanted
// RUN: %on_workers env OMR_WORKERS=2 OMR_VARIANT=x86-64 %t | diff - %t.wanted
// RUN: %stats %t.stats 'variants == ["x86-64"] and workers == 2'
// Short entries stay on the host, with the same split.
// RUN: rm %t.stats; env OMR_ENGINE=processes OMR_STATS=%t.stats %t | diff - %t.wanted
// RUN: %stats %t.stats 'index > 0 or (engine == "threads" and fallback is None)'
// The sums are sensitive enough to tell.
// RUN: env OMR_TASKS=7 %t | not diff - %t.wanted
#include <stdio.h>
#define N 100003

float x[N], y[N];

int main(void) {
  double sum = 0, atomic = 0, nested[8] = {0};
  unsigned hash = 0;
  for (int i = 0; i < N; i++) x[i] = y[i] = 1.0f / (1 + i % 1013);
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) y[i] = 1.37f * x[i] + y[i];
#pragma omp mapreduce for schedule(dynamic) reduction(+:sum)
  for (int i = 0; i < N; i++) sum += y[i] / (i + 0.3) * (i % 2 ? 1e8 : -1e8);
#pragma omp mapreduce for
  for (int i = 0; i < N; i++)
#pragma omp atomic
    atomic += y[i] / (i + 0.3);
#pragma omp declare reduction(chain : unsigned : omp_out = omp_out * 31 ^ omp_in / 2)
#pragma omp mapreduce for reduction(chain:hash)
  for (int i = 0; i < N; i++) hash = hash * 31 ^ i;
#pragma omp mapreduce for
  for (int k = 0; k < 3; k++) {
    double inner = 0;
#pragma omp parallel for reduction(+:inner)
    for (int i = 0; i < 20 * N; i++) inner += y[i % N] / (i + k + 0.3);
    nested[k] = inner;
  }
  printf("%a %a %x %a\n", sum, atomic, hash, nested[2]);
}
