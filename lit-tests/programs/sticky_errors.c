// RUN: %like_openmp %s --same-team
// A thread's `errno` outlasts an iteration, so these loops keep libomp's blocks.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 3000 };
static const char *const TOO_LARGE = "99999999999999999999";

int main(void) {
  static long values[N], errors[N];
#pragma omp mapreduce
  {
    errno = 0;
#pragma omp for
    for (int i = 0; i < N; i++)
      if (!errno) values[i] = strtol(i == 10 ? TOO_LARGE : "1", NULL, 10);
  }
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    if (i % 1000 == 0) errno = 0;
    strtol(i % 1000 == 10 ? TOO_LARGE : "1", NULL, 10);
    errors[i] = errno;
  }
  int parsed = 0, failed = 0;
  for (int i = 0; i < N; i++) parsed += values[i] == 1, failed += errors[i] == ERANGE;
  printf("%d %d\n", parsed, failed);
}
