// RUN: %like_openmp %s --falls-back OMR306
// Different threads write one element in different phases, and the second phase follows pointers that the first stores.
#include <stdio.h>
#include <stdlib.h>

long count;

void step(int n, long *a, long *b, long **filled, long **used, const long *seen) {
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < n; i++) { a[i] += 1; filled[i] = a; }
#pragma omp for
    for (int i = 0; i < n; i++) {
      b[n - 1 - i] *= 2 + (used[n - 1 - i] != a) + (*seen < 0);
#pragma omp atomic
      count++;
    }
  }
}

int main(void) {
  long n = 100000, *a = calloc(n, sizeof *a), **pointers = calloc(n, sizeof *pointers), sum = 0;
  step(n, a, a, pointers, pointers, &count);
  for (int i = 0; i < n; i++) sum += a[i];
  printf("%ld %ld\n", sum, count);
}
