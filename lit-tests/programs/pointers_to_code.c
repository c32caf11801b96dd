// RUN: %like_openmp %s
// RUN: %like_openmp %s --levels=-O2 -no-pie -fno-pie
// Function addresses and literals are the host's, so they can be compared, stored and called afterwards.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double twice(double x) { return 2 * x; }
static double noisy(double x) { return x + rand(); }
static int descending(const void *a, const void *b) { return *(const int *)b - *(const int *)a; }
double (*table[])(double) = {twice, sqrt, fabs, noisy};
int (*order)(const void *, const void *) = descending;

int main(void) {
  double (*chosen[90])(double), sum = 0;
  const char *names[90];
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 90; i++) {
    int few[3] = {i % 5, i % 3, i % 7};
    qsort(few, 3, sizeof *few, order);
    sum += table[i % 3](i * i) + (table[i % 3] == twice) + few[0];
    chosen[i] = i % 2 ? twice : floor;
    names[i] = i % 2 ? "odd" : "even";
  }
  printf("%.1f %.1f %.1f %s %s\n", sum, chosen[3](1.5), chosen[4](1.5), names[3], names[4]);
}
