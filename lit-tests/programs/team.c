// RUN: %like_openmp %s --same-team
// A region that can see its team gets OpenMP's team, and OpenMP's static split.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static int owner[100];

static void orphan(int *marks) {
#pragma omp for schedule(static, 4)
  for (int i = 0; i < 100; i++) marks[i] += 10 * omp_get_thread_num();
}

int main(void) {
  unsigned seed = 5;
  long draws[100], count = 0, parts[8] = {0}, sections[3] = {0};
  int size = 0, chief = -1;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) owner[i] = omp_get_thread_num();
#pragma omp mapreduce
  orphan(owner);
#pragma omp mapreduce for firstprivate(seed) num_threads(5)
  for (int i = 0; i < 100; i++) draws[i] = seed = seed * 69069 + 1;
#pragma omp mapreduce reduction(+:count)
  {
    count += 1000;
#pragma omp for
    for (int i = 0; i < 100; i++) count++;
  }
#pragma omp mapreduce
  {
    long mine = 0;
#pragma omp single
    size = omp_get_num_threads();
#pragma omp master
    chief = omp_get_thread_num();
#pragma omp for
    for (int i = 0; i < 100; i++) mine += draws[i];
    parts[omp_get_thread_num()] = mine;
  }
#pragma omp mapreduce sections
  {
#pragma omp section
    sections[0] = 4;
#pragma omp section
    sections[2] = 6;
  }
  for (int i = 0; i < 100; i++) printf("%d %ld\n", owner[i], draws[i]);
  printf("%ld %d %d %ld %ld %ld %ld\n", count, size, chief, parts[0], parts[2], sections[0], sections[2]);
}
