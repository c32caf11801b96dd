// RUN: %like_openmp %s
// Memory allocated in the loop outlives it.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  long *rows[500], sum = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 500; i++) {
    rows[i] = malloc(64 * sizeof(long));
    for (int k = 0; k < 64; k++) rows[i][k] = i + k;
  }
  for (int i = 0; i < 500; i++) {
    sum += rows[i][63];
    free(rows[i]);
  }
  printf("%ld\n", sum);
}
