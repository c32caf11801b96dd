/* Lloyd's algorithm on SIZE points. The host moves the centres between the steps. */
#include "stepping.h"
#include "timing.h"

static void step(const double *points, int *nearest, double *centres) {
  double sums[SUMS] = {0};
#pragma omp mapreduce for reduction(+ : sums)
  for (long i = 0; i < SIZE; i++) nearest[i] = join_nearest(points + i * DIMENSIONS, centres, sums);
  move_centres(centres, sums);
}

int main(void) {
  double *points = NEW(double, (long)SIZE * DIMENSIONS), centres[CENTRES * DIMENSIONS];
  int *nearest = NEW(int, SIZE);
  for (long k = 0; k < (long)SIZE * DIMENSIONS; k++) points[k] = scattered(k);
  memcpy(centres, points, sizeof centres);
  TIME_REALS(step(points, nearest, centres), step(points, nearest, centres), centres, CENTRES * DIMENSIONS);
}
