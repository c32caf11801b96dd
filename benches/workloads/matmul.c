/* Blocked matrix multiplication. Every matrix changes after the warm-up, so moving the data is part of the time.
 * With COLD, the measured entry is also the first to touch its memory, on the host and on the workers. */
#include "matmul.h"
#include "timing.h"

static void multiply(int n, const double *a, const double *b, double *c) {
#pragma omp mapreduce for firstprivate(n, a, b, c)
  for (int rows = 0; rows < n; rows += TILE) multiply_rows(rows, n, a, b, c);
}

int main(void) {
  double *a = matrix(), *b = matrix(), *c = matrix();
#ifdef COLD
  multiply(WIDE, matrix(), matrix(), matrix());
#else
  multiply(SIZE, fill(a, 3), fill(b, 4), c);
  memset(c, 0, ELEMENTS * sizeof *c);
#endif
  TIME_REALS((fill(a, 1), fill(b, 2)), multiply(SIZE, a, b, c), c, ELEMENTS);
}
