// RUN: %like_openmp %s --same-team --falls-back OMR306 --levels=-O2
// These reads stay in the task, and so would come before the reduction.
#include <stdio.h>

long sum, latest, *view = &sum;

int main(void) {
  // The load through the pointer is moved out of its block.
#pragma omp mapreduce
  {
#pragma omp for reduction(+ : sum) nowait
    for (int i = 0; i < 1000; i++) sum += i;
#pragma omp critical
    latest = *view;
  }
  // A block that only prints is not deferred.
#pragma omp mapreduce num_threads(1)
  {
#pragma omp for reduction(+ : sum) nowait
    for (int i = 0; i < 1000; i++) sum += i;
#pragma omp critical
    printf("%ld %ld\n", latest, *view);
  }
  // A team of one needs no lock.
#pragma omp mapreduce num_threads(1)
  {
#pragma omp for reduction(+ : sum) nowait
    for (int i = 0; i < 1000; i++) sum += i;
    latest = sum;
  }
  printf("%ld\n", latest);
}
