// RUN: %like_openmp %s
// The thread that enters a region is its thread 0.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  long seen = 0;
  errno = EDOM;
#pragma omp mapreduce
#pragma omp master
  {
    seen = errno;
    seen += strtol("99999999999999999999999", NULL, 10) > 0;
  }
  printf("%d %ld\n", errno == ERANGE, seen);
}
