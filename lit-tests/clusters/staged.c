// Arrays that follow the loop's counters are staged ahead without clauses, pointers' targets only if asked, and the
// rest on demand.
// DEFINE: %{staged} = rm -rf %t.store; %on_workers env OMR_ENGINE=hadoop OMR_STORE=%t.store HADOOP_HOME=%t.home OMR_WORKERS=3
// RUN: omr-cc -O2 -frounding-math %s -lm -o %t && %t > %t.wanted
// RUN: mkdir -p %t.home/bin %t.home/share/hadoop/tools/lib; touch %t.home/share/hadoop/tools/lib/hadoop-streaming.jar
// RUN: cp %S/Inputs/hadoop %t.home/bin
// RUN: %{staged} %t | diff %t.wanted - && FileCheck %s --check-prefix=NAMED --match-full-lines < %t.store/requests
// NAMED: 0
// NAMED-NEXT: {{[1-9][0-9]*}}
// NAMED-NEXT: 0
// RUN: %stats %t.stats 'engine == "hadoop" and workers == 3 and [4e6, 2e6, 0][index] < bytes_in < [5.5e6, 4e6, 5e5][index]'
// RUN: %{staged} OMR_STAGE=reachable %t | diff %t.wanted - && test "$(sort -u %t.store/requests)" = 0
// RUN: test -z "$(find %t.store/staging -type f)"
// The reduce step has folded the tasks' 64 sums of 80 kB each into one.
// RUN: %stats %t.stats 'index > 0 or bytes_out < 2e5'
// A step finds its answers on a file system that remembers which files were missing.
// RUN: clang -shared -fPIC %S/Inputs/forgetful.c -o %t.so && rm -f %t.missed
// RUN: %{staged} STEP_PRELOAD=%t.so FORGETFUL=%t.missed %t | diff %t.wanted - && test -e %t.missed
// A store that takes no answers ends the job, though its steps live.
// RUN: %{staged} OMR_CLUSTER_TIMEOUT=5 BLOCK_ANSWERS=1 not %t 2>&1 | grep 'the store .* fails.*OMR307'
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

struct matrix { int rows, columns; long *cells; };

static long *noise(int count) {
  long *words = malloc(count * sizeof *words);
  for (int i = 0; i < count; i++) words[i] = (long)mrand48() << 32 ^ mrand48();
  return words;
}

int main(void) {
  long *volatile before = noise(500000), *rows[64];
  struct matrix *m = &(struct matrix){64, 8192, noise(1000000)};
  long *volatile after = noise(500000);
  double sums[10000] = {0}, total = 0;
  // The reduce step must round so too.
  fesetround(FE_UPWARD);
#pragma omp mapreduce for reduction(+:sums)
  for (int i = 0; i < m->rows; i++)
    for (int j = 0; j < m->columns; j++) sums[j] += m->cells[i * m->columns + j] / 3.0;
  printf("%a %a\n", sums[0], sums[8191]);

  for (int i = 0; i < 64; i++) rows[i] = noise(4096);
  for (int round = 0; round < 2; round++) {
#pragma omp mapreduce for reduction(+:total)
    for (int i = 0; i < 64; i++)
      for (int j = 0; j < 4096; j++) total += rows[i][j];
    printf("%a\n", total);
  }
}
