/* Sweeps over SIZE numbers, with an atomic update that seldom runs. */
#include <stdlib.h>

#include "timing.h"

enum { SWEEPS = 5 };

static long grow_and_count_small(double *values, long count) {
  long small = 0;
  for (int sweep = 0; sweep < SWEEPS; sweep++) {
#pragma omp mapreduce for
    for (long i = 0; i < count; i++) {
      values[i] = values[i] * 1.0001 + 1;
      if (values[i] < 100) {
#pragma omp atomic
        small++;
      }
    }
  }
  return small;
}

int main(void) {
  /* The count follows the numbers, so that one checksum covers both. */
  double *values = malloc((SIZE + 1) * sizeof *values);
  for (long i = 0; i < SIZE; i++) values[i] = i;
  TIME_REALS(, values[SIZE] = grow_and_count_small(values, SIZE), values, SIZE + 1);
}
