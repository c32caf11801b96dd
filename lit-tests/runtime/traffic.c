// Only touched blocks travel, only changed ones travel again, and only changed bytes come back.
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers env OMR_WORKERS=1 %t | FileCheck %s
// RUN: %stats %t.stats 'bytes_out < 20000' 'bytes_in > 32 << 20 if index == 0 else bytes_in < 1 << 20' 'bytes_in < 36 << 20'
// CHECK: 4194304 4194305 4194306
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  enum { N = 4 << 20 };
  long *used = malloc(2 * N * sizeof *used);
  for (int i = 0; i < 2 * N; i++) used[i] = 1;
  for (int round = 0; round < 3; round++) {
    long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
    for (int i = 0; i < N; i++) sum += used[i] = used[i] + (i == 3000000 && round);
    printf("%ld ", sum);
  }
}
