// RUN: %like_openmp %s
// A block that reaches a task's published allocation by another name works on that allocation, not on a copy.
#include <stdio.h>
#include <stdlib.h>

enum { N = 400 };
struct item {
  long *data;
} items[N], *order[N];
long total, highest = -1, *best;

int main(void) {
  for (int i = 0; i < N; i++) order[i] = &items[i];
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    items[i].data = calloc(4, sizeof(long));
    items[i].data[0] = 1000 + i;
    long *scratch = malloc((i % 3 + 2) * sizeof(long)), *same = order[i]->data;
    for (int k = 0; k < i % 3 + 2; k++) scratch[k] = i + k;
#pragma omp critical
    {
      for (int k = 0; k < i % 3 + 2; k++) total += scratch[k];
      if (scratch[0] > highest) highest = scratch[0], best = same;
    }
    free(scratch);
  }
  printf("%ld %ld %d\n", total, *best, best == items[N - 1].data);
}
