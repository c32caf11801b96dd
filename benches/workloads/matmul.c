/* Blocked matrix multiplication. The warm-up is on other matrices, so moving the data is part of the time. */
#include "timing.h"
#include <stdlib.h>
#include <string.h>

enum { TILE = 64, WIDE = 512, SIZE = 3072 };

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

static double *matrix(int n, unsigned seed) {
  double *values = calloc((long)n * n, sizeof *values);
  for (long i = 0; seed && i < (long)n * n; i++) values[i] = rand_r(&seed) / (double)RAND_MAX;
  return values;
}

static unsigned long checksum(const double *values) {
  unsigned long hash = 0, bits;
  for (long i = 0; i < (long)SIZE * SIZE; i++) hash = hash * 31 + *(unsigned long *)memcpy(&bits, values + i, 8);
  return hash;
}

int main(void) {
  double *a = matrix(SIZE, 1), *b = matrix(SIZE, 2), *c = matrix(SIZE, 0);
  TIME(multiply(WIDE, matrix(WIDE, 3), matrix(WIDE, 4), matrix(WIDE, 0)), multiply(SIZE, a, b, c), checksum(c));
}
