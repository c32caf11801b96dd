// One job on a node of each kind gives the bits of one worker, though the host is built for its own CPU. A region that a
// node cannot run goes to the others.
// REQUIRES: avx2
// RUN: omr-cc -O2 -march=native %s -lm -o %t
// RUN: %on_workers env OMR_WORKERS=1 %t > %t.wanted
// RUN: printf 'native\nNehalem\naarch64\n' > %t.hosts
// RUN: %on_nodes %t %t.stats 2> %t.errors | diff - %t.wanted
// RUN: %stats %t.stats 'retries == 0' 'len(entries[-4]["variants"]) == 3' '{"x86-64", "aarch64"} < set(entries[-4]["variants"])' \
// RUN:   'entries[-3]["nodes"] == ["native"]' 'entries[-2]["nodes"] == ["native"]' '"aarch64" not in entries[-1]["nodes"]'
// RUN: FileCheck %s < %t.errors
// CHECK: warning: a node is left out: {{its intrinsics or assembly need|it has no variant for this CPU}}{{.*}} [OMR308]

// The same holds if the nodes refuse a step, while they hold data.
// RUN: %on_nodes env OMR_RESIDENT=always %t %t.stats 2> %t.errors | diff - %t.wanted
// RUN: %stats %t.stats 'retries == 0' 'entries[-4]["resident"]' 'entries[-3]["nodes"] == ["native"]'
// RUN: FileCheck %s < %t.errors

// With no node that can, the host's threads run it.
// RUN: echo aarch64 > %t.hosts
// RUN: %on_nodes env OMR_STRICT= OMR_PLACEMENT=engine %t 2> %t.errors | diff - %t.wanted
// RUN: %stats %t.stats 'engine == ["mpi", "threads", "threads", "threads"][index]'
// RUN: FileCheck %s --check-prefix=ALONE < %t.errors
// ALONE: the region runs on the host's threads: {{.*}} (on aarch64) [OMR308]
// ALONE: the region runs on the host's threads: a task makes a NaN{{.*}} (on aarch64) [OMR308]
#include <immintrin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 20000 };
static float values[N];

/* Whether the last entry ran on three kinds of node. They start at different times. */
static int all_took_part(const char *stats) {
  static char line[1 << 20];
  FILE *file = fopen(stats, "r");
  while (fgets(line, sizeof line, file)) {}
  fclose(file);
  if (getenv("OMR_RESIDENT") && !strcmp(getenv("OMR_RESIDENT"), "always") && !strstr(line, "\"resident\":true")) return 0;
  return strstr(line, "\"aarch64\"") && strstr(line, "\"Nehalem\"") && strstr(line, "\"native\"");
}

static void show(double sum) {
  unsigned long hash = 0;
  for (size_t i = 0; i < sizeof values; i++) hash = hash * 31 + ((unsigned char *)values)[i];
  printf("%a %lx\n", sum, hash);
}

int main(int count, char **arguments) {
  double sum;
  do {
    sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
    for (int i = 0; i < N; i++) {
      double x = i * 0.37;
      for (int k = 1; k < 30; k++) x = x * 0.99 + sqrt(x + k) / k;
      sum += values[i] = fmin(x * (i % 2 ? 0.0 : -0.0), (i % 3 - 1) * 0.0) * (i % 5 ? 1 : x) + (i % 7 ? -0.0 : x);
    }
  } while (count > 1 && !all_took_part(arguments[1]));
  show(sum);
  for (int round = 0; round < 2; round++) {
#pragma omp mapreduce for
    for (int i = 0; i < N; i++) values[i] += _mm256_movemask_epi8(_mm256_set1_epi16(i));
  }
  show(0);
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) values[i] = (values[i] - values[i]) / (values[i] * 0);
  show(0);
}
