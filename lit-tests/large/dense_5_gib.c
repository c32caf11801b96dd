// REQUIRES: full
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and bytes_out > 4 << 30'
// CHECK: 0 wrong
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  const long n = (4400L << 20) / 8;
  unsigned long *data = calloc(n, 8), wrong = 0;
#pragma omp mapreduce for
  for (long i = 0; i < n; i++) data[i] = i * 0x9e3779b97f4a7c15;
  for (long i = 0; i < n; i++) wrong += data[i] != i * 0x9e3779b97f4a7c15;
  printf("%lu wrong\n", wrong);
}
