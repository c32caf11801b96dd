// RUN: %like_openmp %s --same-team
// A running maximum decides whether the program ends, so the loop keeps libomp's blocks.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  static int values[1200];
  int highest = 0;
  for (int i = 0; i < 1200; i++) values[i] = i < 100 ? 50 : i < 400 ? 40 : 60;
#pragma omp mapreduce for reduction(max : highest)
  for (int i = 0; i < 1200; i++) {
    if (values[i] < highest) puts("not sorted"), exit(3);
    highest = values[i];
  }
  printf("sorted up to %d\n", highest);
}
