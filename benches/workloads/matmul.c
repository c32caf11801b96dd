/* Blocked matrix multiplication. Every matrix changes after the warm-up, so moving the data is part of the time.
 * With COLD, the measured entry is also the first to touch its memory, on the host and on the workers. */
#include "timing.h"
#include <stdlib.h>
#include <string.h>

/* The build gives SIZE, a multiple of WIDE. */
enum { TILE = 64, WIDE = 512 };

static void multiply(int n, const double *a, const double *b, double *c) {
#pragma omp mapreduce for firstprivate(n, a, b, c)
  for (int rows = 0; rows < n; rows += TILE)
    for (int columns = 0; columns < n; columns += WIDE)
      for (int inner = 0; inner < n; inner += TILE)
        for (int i = rows; i < rows + TILE; i++)
          for (int k = inner; k < inner + TILE; k += 4) {
            const double *from_a = a + (long)i * n + k, *from_b = b + (long)k * n + columns;
            double *to = c + (long)i * n + columns, a0 = from_a[0], a1 = from_a[1], a2 = from_a[2], a3 = from_a[3];
#pragma omp simd
            for (int j = 0; j < WIDE; j++)
              to[j] += a0 * from_b[j] + a1 * from_b[n + j] + a2 * from_b[2 * n + j] + a3 * from_b[3 * n + j];
          }
}

static double *fill(double *values, unsigned seed) {
  for (long i = 0; i < (long)SIZE * SIZE; i++) values[i] = rand_r(&seed) / (double)RAND_MAX;
  return values;
}

static double *matrix(void) { return calloc((long)SIZE * SIZE, sizeof(double)); }

static unsigned long checksum(const double *values) {
  unsigned long hash = 0, bits;
  for (long i = 0; i < (long)SIZE * SIZE; i++) hash = hash * 31 + *(unsigned long *)memcpy(&bits, values + i, 8);
  return hash;
}

int main(void) {
  double *a = matrix(), *b = matrix(), *c = matrix();
#ifdef COLD
  multiply(WIDE, matrix(), matrix(), matrix());
#else
  multiply(SIZE, fill(a, 3), fill(b, 4), c);
  memset(c, 0, (long)SIZE * SIZE * sizeof *c);
#endif
  TIME((fill(a, 1), fill(b, 2)), multiply(SIZE, a, b, c), checksum(c));
}
