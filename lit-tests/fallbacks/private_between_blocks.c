// RUN: %like_openmp %s --falls-back OMR206
// One block leaves private data for the next.
#include <stdio.h>

struct state { double x[16]; } current, history[100];
int count;
typedef struct { long v[3]; } Row;
long ticket, corners[100];

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    struct state old;
#pragma omp critical
    { old = current; current.x[0] += 1; }
#pragma omp critical
    history[count++] = old;
  }
  // The block fills every row by way of the first.
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    Row rows[3] = {0};
#pragma omp critical
    for (int k = 0; k < 9; k++) rows[0].v[k] = ++ticket;
    corners[i] = rows[2].v[2];
  }
  double sum = 0;
  for (int i = 0; i < count; i++) sum += history[i].x[0] + corners[i];
  printf("%g\n", sum);
}
