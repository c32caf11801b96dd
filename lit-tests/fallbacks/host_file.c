// RUN: %like_openmp %s --falls-back OMR305
// Nothing is printed twice when a task turns out to need one of the host's files.
#include <stdio.h>

int main(void) {
  FILE *log = tmpfile();
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    if (i == 3) puts("once");
    if (i > 90) fprintf(log, "%d\n", i);
  }
  printf("%ld\n", ftell(log));
}
