/* A heat equation on a cube of SIZE floats each way, with one region for each step. */
#include "stepping.h"
#include "timing.h"

static const long plane = (long)SIZE * SIZE;
static float *old, *current;

static void step(float *to, const float *from) {
#pragma omp mapreduce for
  for (long i = 1; i < SIZE - 1; i++) heat_plane(to + i * plane, from + i * plane);
  SWAP(old, current);
}

int main(void) {
  old = NEW(float, SIZE * plane), current = NEW(float, SIZE * plane);
  for (long k = 0; k < SIZE * plane; k++) old[k] = current[k] = noise(k);
  TIME(step(old, current), step(old, current), bits_of(current, SIZE * plane));
}
