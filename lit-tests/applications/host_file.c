// RUN: %like_openmp %s --levels=-O2 --at-home 1
// Text for a file that the host has open is written once, and before a task at home closes that file.
#include <stdio.h>

int main(void) {
  FILE *log = fopen("log", "w+"), *other = fopen("other", "w");
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    if (i == 3) puts("once");
    if (i > 90) fprintf(log, "%d\n", i), fflush(log);
    if (i == 50) fputs("fifty\n", other), fclose(other);
  }
  printf("%ld\n", ftell(log));
  remove("log");
}
