// RUN: %like_openmp %s
// The caller holds a lock that the region names and never takes.
#include <stdio.h>

int verbose, lines;

static long score(void) {
  long sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < 1000; i++) {
    sum += i;
    if (verbose) {
#pragma omp critical
      printf("%d: %d\n", lines++, i);
    }
  }
  return sum;
}

int main(int count, char **arguments) {
  long total = 0;
  verbose = count > 1;
#pragma omp critical
  total += score();
  printf("%ld\n", total);
}
