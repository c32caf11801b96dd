// RUN: %like_openmp %s --falls-back OMR305 --same-team
// On the host's threads, a function that only the host can run keeps its lock and its thread number.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

long total, owners[3];

static void note(int i) {
  total += rand() >= 0;
  owners[omp_get_thread_num()] += i;
}

void (*callback)(int) = note;

int main(void) {
#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < 300000; i++) {
#pragma omp critical
    callback(i);
  }
  printf("%ld %ld %ld\n", total, owners[0], owners[2]);
}
