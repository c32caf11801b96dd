// RUN: %like_openmp %s
// An atomic histogram, a best-so-far under critical, and a flag that many iterations set.
#include <stdio.h>

int main(void) {
  long histogram[64] = {0}, best = -1;
  int best_index = -1, seen = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 100003; i++) {
    long v = i * 7919L % 100003;
#pragma omp atomic
    histogram[v % 64] += 2;
    if (v % 1000 == 999) {
#pragma omp critical
      if (v > best) { best = v; best_index = i; }
#pragma omp atomic write
      seen = 1;
    }
  }
  printf("%ld %ld %ld %d %d\n", histogram[0], histogram[63], best, best_index, seen);
}
