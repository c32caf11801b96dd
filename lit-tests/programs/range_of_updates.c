// RUN: %like_openmp %s
// Every order of these updates stays finite, although the product or the sum of the operands alone does not.
#include <stdio.h>

int main(void) {
  double growing = 1e-300, shrinking = 1e300, offset = -1.7e308;
#pragma omp mapreduce for
  for (int i = 0; i < 60; i++) {
#pragma omp critical
    growing *= 1e10;
#pragma omp atomic
    shrinking *= 1e-10;
#pragma omp atomic
    offset += 5e306;
  }
  printf("%.3e %.3e %.3e\n", growing, shrinking, offset);
}
