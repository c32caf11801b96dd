#include "nbody.h"
#include "timing.h"

static void accelerate(long n, const double *position, const double *mass, double *acceleration) {
#pragma omp target parallel for map(to : position[0:3 * n], mass[0:n]) map(from : acceleration[0:3 * n])
  for (long i = 0; i < n; i++) pull_on(i, n, position, mass, acceleration);
}

int main(void) {
  double *position = per_body(3), *mass = per_body(1), *acceleration = per_body(3);
  place(position, mass, 1);
  accelerate(SIZE / 8, position, mass, acceleration);
  TIME_REALS(place(position, mass, 2), accelerate(SIZE, position, mass, acceleration), acceleration, 3L * SIZE);
}
