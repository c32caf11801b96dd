/* The device's buffers last from the warm-up, as a worker's do, and only their contents travel. */
#include "matmul.h"
#include "timing.h"

static void multiply(int n, const double *a, const double *b, double *c) {
#pragma omp target parallel for map(always, to : a[0:n * n], b[0:n * n]) map(always, tofrom : c[0:n * n])
  for (int rows = 0; rows < n; rows += TILE) multiply_rows(rows, n, a, b, c);
}

int main(void) {
  double *a = matrix(), *b = matrix(), *c = matrix();
#pragma omp target enter data map(alloc : a[0:ELEMENTS], b[0:ELEMENTS], c[0:ELEMENTS])
  multiply(SIZE, fill(a, 3), fill(b, 4), c);
  memset(c, 0, ELEMENTS * sizeof *c);
  TIME_REALS((fill(a, 1), fill(b, 2)), multiply(SIZE, a, b, c), c, ELEMENTS);
}
