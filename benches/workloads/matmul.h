/* A blocked product of matrices. The build gives SIZE, a multiple of WIDE. */
#include <stdlib.h>
#include <string.h>

enum { TILE = 64, WIDE = 512 };
#define ELEMENTS ((long)SIZE * SIZE)

/* Adds to TILE rows of c, from `rows` on. */
static inline void multiply_rows(int rows, int n, const double *a, const double *b, double *c) {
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
  for (long i = 0; i < ELEMENTS; i++) values[i] = rand_r(&seed) / (double)RAND_MAX;
  return values;
}

static double *matrix(void) { return calloc(ELEMENTS, sizeof(double)); }
