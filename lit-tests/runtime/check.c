// RUN: omr-cc -O2 %s -o %t
// RUN: for engine in threads processes; do \
// RUN:   env OMR_CHECK=1 OMR_ENGINE=$engine OMR_PLACEMENT=engine OMR_WORKERS=2 %t 2>&1 | FileCheck %s --implicit-check-not=warning || exit 1; \
// RUN: done
// RUN: not env OMR_CHECK=1 OMR_STRICT=1 %t
#include <math.h>
#include <stdio.h>

int chain[5000], before[5000];

int main(void) {
  double wave = 0;
  float rough = 0;
  long running = 0;
  // Rounding is tolerated, even where the sum cancels.
#pragma omp mapreduce for reduction(+:wave, rough)
  for (int i = 0; i < 100000; i++) {
    wave += sin(2 * M_PI * i / 100000);
    rough += 0.1f;
    if (i == 5) puts("once");
  }
  fflush(stdout);
  // CHECK: once
  // CHECK-NOT: once
  for (int i = 1; i < 5000; i++) before[i] = i - 1;
  // CHECK: check.c:[[@LINE+1]]: warning: `chain` at byte {{[0-9]+}} differs from a serial run{{.*}} [OMR310]
#pragma omp mapreduce for
  for (int i = 1; i < 5000; i++) chain[i] = chain[before[i]] + 1;
#pragma omp declare reduction(halving : long : omp_out = omp_out / 2 + omp_in / 3)
  // CHECK: check.c:[[@LINE+1]]: warning: the reduction of `running` differs
#pragma omp mapreduce for reduction(halving:running)
  for (int i = 0; i < 5000; i++) running = running / 2 + i;
}
