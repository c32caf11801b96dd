/* All-pairs gravity. The bodies change after the warm-up, so moving them is part of the time. */
#include "nbody.h"
#include "timing.h"

static void accelerate(long n, const double *position, const double *mass, double *acceleration) {
#pragma omp mapreduce for
  for (long i = 0; i < n; i++) pull_on(i, n, position, mass, acceleration);
}

int main(void) {
  double *position = per_body(3), *mass = per_body(1), *acceleration = per_body(3);
  place(position, mass, 1);
  accelerate(SIZE / 8, position, mass, acceleration);
  TIME_REALS(place(position, mass, 2), accelerate(SIZE, position, mass, acceleration), acceleration, 3L * SIZE);
}
