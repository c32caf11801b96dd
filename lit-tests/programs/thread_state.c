// RUN: %like_openmp %s
// A whole region: state indexed by thread number, a private buffer, and a critical block after the loop.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int team = omp_get_max_threads();
  long *visits = calloc(team, sizeof *visits), counts[10] = {0}, sum = 0;

#pragma omp mapreduce
  {
    int me = omp_get_thread_num();
    long mine[10] = {0};
#pragma omp for reduction(+:sum)
    for (int i = 0; i < 100000; i++) {
      visits[me]++;
      mine[i * 7L % 1009 % 10]++;
      sum += i;
    }
#pragma omp critical
    for (int k = 0; k < 10; k++) counts[k] += mine[k];
  }

  long total = 0;
  for (int t = 0; t < team; t++) total += visits[t];
  printf("%ld %ld %ld %ld\n", total, sum, counts[0], counts[9]);
}
