// RUN: %like_openmp %s --falls-back OMR204
// The program turns nesting on, and counts on its inner threads.
#include <omp.h>
#include <stdio.h>

int part[8][4];

int main(void) {
  omp_set_max_active_levels(2);
#pragma omp mapreduce for
  for (int i = 0; i < 8; i++) {
#pragma omp parallel num_threads(4)
    part[i][omp_get_thread_num()] = 1;
  }
  int sum = 0;
  for (int i = 0; i < 32; i++) sum += part[i / 4][i % 4];
  printf("%d\n", sum);
}
