// RUN: %like_openmp %s --falls-back OMR306
// Data crosses a barrier through pointers that only look different.
#include <stdio.h>

void steps(long *first, const long *second, long *out) {
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < 9000; i++) first[i] += i;
#pragma omp for
    for (int i = 0; i < 9000; i++) out[i] += second[8999 - i];
  }
}

int main(void) {
  static long a[9000], out[9000];
  steps(a, a, out);
  printf("%ld %ld %ld\n", a[5], out[0], out[8000]);
}
