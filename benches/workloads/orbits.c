/* SIZE bodies that all pull on each other, with one region for each step. */
#include "stepping.h"
#include "timing.h"

static double *old, *current;

static void step(double *to, const double *from, double *velocity) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) orbit(i, from, to, velocity);
  SWAP(old, current);
}

int main(void) {
  double *velocity = NEW(double, 3 * SIZE);
  old = NEW(double, 3 * SIZE), current = NEW(double, 3 * SIZE);
  for (long k = 0; k < 3 * SIZE; k++) current[k] = scattered(k);
  TIME_REALS(step(old, current, velocity), step(old, current, velocity), current, 3 * SIZE);
}
