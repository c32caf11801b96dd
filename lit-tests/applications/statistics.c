// RUN: %like_openmp %s
// Counters without a lock lose nothing.
#include <stdio.h>

static long calls, steps;
long spare = 1000000;

static int collatz(long n) {
  int count = 0;
  for (; n > 1; n = n % 2 ? 3 * n + 1 : n / 2) count++;
  calls++, steps += count;
  return count;
}

int main(void) {
  static int lengths[3000];
#pragma omp mapreduce for
  for (int i = 0; i < 3000; i++) lengths[i] = collatz(i), spare -= 3;
  printf("%d %ld %ld %ld\n", lengths[27], calls, steps, spare);
}
