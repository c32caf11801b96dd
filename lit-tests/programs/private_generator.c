// RUN: %like_openmp %s --same-team
// A generator that the C library advances goes on from one iteration to the next, so the team must be OpenMP's.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  struct drand48_data state;
  double real[60];
  long whole[60], with_sign[60];
  srand48_r(7, &state);
#pragma omp mapreduce for firstprivate(state)
  for (int i = 0; i < 60; i++) drand48_r(&state, &real[i]);
#pragma omp mapreduce for firstprivate(state)
  for (int i = 0; i < 60; i++) lrand48_r(&state, &whole[i]);
#pragma omp mapreduce for firstprivate(state)
  for (int i = 0; i < 60; i++) mrand48_r(&state, &with_sign[i]);
  for (int i = 0; i < 60; i++) printf("%a %ld %ld\n", real[i], whole[i], with_sign[i]);
}
