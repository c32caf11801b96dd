// What one region writes, the next region, the host and a later program read. The host's link carries none of it.
// RUN: for level in '-O0 -g' -O2; do for engine in processes threads off; do \
// RUN:   omr-cc $level -Wall -Wextra -pedantic -Werror %s -o %t && rm -rf %t.store && \
// RUN:   export OMR_STORE=%t.store OMR_WORKERS=3 OMR_WORKER_MEMORY=32M && \
// RUN:   (%on_workers env OMR_ENGINE=$engine %t write && env OMR_ENGINE=$engine OMR_STRICT=1 OMR_STATS=%t.stats %t) | FileCheck %s && \
// RUN:   %stats %t.stats "engine == '$engine' and fallback is None and bytes_in + bytes_out < 2e6" || exit 1; \
// RUN: done; done
// CHECK: host reads 2999 7
// CHECK-NEXT: total 26991000007
// RUN: omr data ls | FileCheck %s --check-prefix=LIST
// LIST: grid {{.*}} float64[3000][3000]
// LIST-NEXT: weights {{.*}} int32[3000]
#include <stdio.h>

#define N 3000

#pragma omp mapreduce data name("grid")
extern const double input[N:nodes][N];

static void fill(void) {
#pragma omp mapreduce data create
  int weights[N];
#pragma omp mapreduce data name("grid") create
  double c[N:nodes][N:nodes];
  for (int i = 0; i < N; i++) weights[i] = i;
#pragma omp mapreduce for
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) c[i][j] = weights[i];
#pragma omp mapreduce for
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) c[i][j] += weights[j];
  c[0][0] = 7;
  printf("host reads %g %g\n", input[N - 1][0], c[0][0]);
}

static const double *const rows[] = {input[0], input[N / 2]};

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1) return fill(), 0;
  double total = 0;
#pragma omp mapreduce for reduction(+:total)
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) total += rows[i / (N / 2)][i % (N / 2) * N + j];
  printf("total %.0f\n", total);
}
