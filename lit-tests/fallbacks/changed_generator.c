// RUN: %like_openmp %s --falls-back OMR305 --levels=-O2
// `lcong48` sets the multiplier of `nrand48` too, and only in the host's C library.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  unsigned short parameters[7] = {1, 2, 3, 12345, 678, 9, 77};
  lcong48(parameters);
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 100; i++) {
    unsigned short state[3] = {i, 1, 2};
    sum += nrand48(state);
  }
  printf("%ld\n", sum);
}
