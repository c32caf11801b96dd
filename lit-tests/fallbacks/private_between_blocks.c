// RUN: %like_openmp %s --falls-back OMR206
// One block leaves private data for the next.
#include <stdio.h>

struct state { double x[16]; } current, history[100];
int count;

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    struct state old;
#pragma omp critical
    { old = current; current.x[0] += 1; }
#pragma omp critical
    history[count++] = old;
  }
  double sum = 0;
  for (int i = 0; i < count; i++) sum += history[i].x[0];
  printf("%g\n", sum);
}
