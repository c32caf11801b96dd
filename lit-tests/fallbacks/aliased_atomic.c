// RUN: %like_openmp %s --falls-back OMR306
// The target of an atomic is read through another pointer. Writes made before that shows are taken back.
#include <stdio.h>

void bump(long *counts, const long *view, long *out, int n) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) {
#pragma omp atomic
    counts[i] += i;
    out[i] += view[i - 1];
  }
}

int main(void) {
  static long counts[1000], out[1000];
  bump(counts, counts + 1, out, 1000);
  printf("%ld %ld\n", counts[500], out[500]);
}
