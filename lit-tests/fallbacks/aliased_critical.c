// RUN: %like_openmp %s --falls-back OMR306
// A critical block reads, late, a scratch element that the task has since overwritten through another pointer.
#include <stdio.h>

void gather(int *scratch, const int *view, int *list, int *count) {
#pragma omp mapreduce for
  for (int i = 0; i < 500; i++) {
    scratch[i] += i;
#pragma omp critical
    if (*count < 1000) list[(*count)++] = view[i];
    scratch[i] *= -1;
  }
}

int main(void) {
  static int scratch[500], list[1000], count;
  long sum = 0;
  gather(scratch, scratch, list, &count);
  for (int i = 0; i < count; i++) sum += list[i];
  printf("%d %ld %d\n", count, sum, scratch[9]);
}
