/* Heat on a square plate. The loop is entered once for each of SIZE time steps. */
#include "elements.h"
#include "timing.h"

enum { SIDE = 512, CELLS = SIDE * SIDE };

static void step(const double *from, double *to) {
#pragma omp mapreduce for
  for (long row = 1; row < SIDE - 1; row++)
    for (long i = row * SIDE + 1; i < (row + 1) * SIDE - 1; i++)
      to[i] = 0.6 * from[i] + 0.1 * (from[i - SIDE] + from[i - 1] + from[i + 1] + from[i + SIDE]);
}

static void advance(double *plate, double *other, int steps) {
  for (int done = 0; done < steps; done += 2) step(plate, other), step(other, plate);
}

int main(void) {
  double *plate = malloc(CELLS * sizeof *plate), *other = malloc(CELLS * sizeof *other);
  for (long i = 0; i < CELLS; i++) plate[i] = other[i] = real(FIRST, i);
  TIME_REALS(advance(plate, other, SIZE / 20), advance(plate, other, SIZE), plate, CELLS);
}
