// Nothing is merged, so the plain run that follows adds to each element once.
// RUN: omr-cc -O2 %s -o %t
// RUN: %may_fall_back env OMR_WORKERS=2 %t 2>&1 | FileCheck %s
// RUN: %stats %t.stats 'engine == "off" and "OMR302" in fallback'
// RUN: not env OMR_ENGINE=processes OMR_WORKERS=2 OMR_STRICT=1 %t 2>&1 | FileCheck %s --check-prefix=STRICT --implicit-check-not=added
// STRICT: error: OMR_STRICT is set{{.*}} [OMR302]
#include <stdio.h>
#include <stdlib.h>

int table[50], one = 1;

int main(void) {
  int counts[1000] = {0}, flag = 0, total = 0, *heap = calloc(100, sizeof *heap);
  // CHECK: conflict.c:[[@LINE+1]]: warning: {{.*}}two workers changed `flag`, so nothing was merged{{.*}} [OMR302]
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) { counts[i]++; flag = one; }
  // CHECK: two workers changed `table` at byte 28,
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) { counts[i]++; table[7] = 1; }
  // CHECK: 20 bytes past where `heap` points
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) { counts[i]++; heap[5] = 1; }
  for (int i = 0; i < 1000; i++) total += counts[i] == 3;
  // CHECK: 1000 added
  printf("%d added\n", total * flag);
}
