// Updates are combined, so what comes back does not grow with their number.
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers %t 50000000 | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and bytes_out < 200000'
// CHECK: 3125000 50000000
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  long n = atol(argv[1]), bins[16] = {0}, count = 0;
#pragma omp mapreduce for
  for (long i = 0; i < n; i++) {
#pragma omp atomic
    bins[i % 16]++;
#pragma omp critical
    count++;
  }
  printf("%ld %ld\n", bins[3], count);
}
