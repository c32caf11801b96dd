// RUN: %like_openmp %s --at-home 1
// A worker's own `rand` would give another sequence.
#include <stdio.h>
#include <stdlib.h>

int (*draw)(void) = rand;

int main(void) {
  int drawn = 0;
  srand(42);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (i == 50) drawn = draw();
  printf("%d %d\n", drawn, rand());
}
