// RUN: %like_openmp %s --levels=-O2 --same-team --needs-host
// The file would appear only at the commit.
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  int seen = 0;
#pragma omp mapreduce reduction(+ : seen)
  if (omp_get_thread_num() == 0) {
    fclose(fopen("ready", "w"));
  } else if (omp_get_thread_num() == 1) {
    while (access("ready", F_OK)) usleep(1000);
    seen++;
  }
  printf("%d\n", seen);
}
