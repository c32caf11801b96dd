// RUN: %like_openmp %s
// libm, erand48, qsort with a callback, assert, and printing, which arrives once and in iteration order.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
  double median[200];
  printf("before\n");
#pragma omp mapreduce for
  for (int i = 0; i < 200; i++) {
    unsigned short state[3] = {1, 2, (unsigned short)i};
    double samples[101];
    for (int k = 0; k < 101; k++) samples[k] = exp(erand48(state)) * cos(k);
    qsort(samples, 101, sizeof *samples, ascending);
    assert(samples[0] <= samples[100]);
    median[i] = samples[50];
    if (i % 40 == 0) printf("row %d\n", i);
    if (i % 70 == 0) fprintf(stdout, "median %.6f\n", median[i]);
  }
  printf("after %.6f\n", median[199]);
}
