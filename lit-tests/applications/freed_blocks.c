// RUN: %like_openmp %s
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  long *rows[100], sum = 0;
  for (int i = 0; i < 100; i++) *(rows[i] = malloc(64)) = i;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 100; i++) {
    sum += *rows[i];
    free(rows[i]);
  }
  printf("%ld\n", sum);
}
