// RUN: %like_openmp %s
// RUN: env OMP_CANCELLATION=true %like_openmp %s --levels=-O2 --falls-back OMR204
// `cancel` does nothing unless the user turns it on.
#include <omp.h>
#include <stdio.h>

int main(void) {
  int found = -1, is_past[4000] = {0}, passed = 0;
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < 4000; i++) {
      if (i == 17) {
        found = i;
#pragma omp cancel for
      }
#pragma omp cancellation point for
      is_past[i] = 1;
    }
  }
  for (int i = 0; i < 4000; i++) passed += is_past[i];
  printf("%d %d %d\n", found, is_past[17], omp_get_cancellation() ? 0 : passed);
}
