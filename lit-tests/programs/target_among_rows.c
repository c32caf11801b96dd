// RUN: %like_openmp %s
// The target of an atomic lies between the rows that the loop reads and writes.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  long *rows[200], *bins = NULL;
  for (int i = 0; i < 200; i++) {
    rows[i] = calloc(500, sizeof **rows);
    if (i == 77) bins = calloc(500, sizeof *bins);
  }
#pragma omp mapreduce for
  for (int i = 0; i < 200; i++) {
    for (int j = 0; j < 500; j++) rows[i][j] += i * j;
#pragma omp atomic
    bins[rows[i][9] % 7]++;
  }
  printf("%ld %ld\n", bins[3], rows[150][499]);
}
