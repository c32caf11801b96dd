/* A wave equation on SIZE by SIZE floats, with one region for each step. */
#include "stepping.h"
#include "timing.h"

static float *old, *current;

static void step(float *to, const float *from) {
#pragma omp mapreduce for
  for (long i = 1; i < SIZE - 1; i++) wave_row(to + i * SIZE, from + i * SIZE);
  SWAP(old, current);
}

int main(void) {
  const long cells = (long)SIZE * SIZE;
  old = NEW(float, cells), current = NEW(float, cells);
  for (long k = 0; k < cells; k++) old[k] = current[k] = noise(k);
  TIME(step(old, current), step(old, current), bits_of(current, cells));
}
