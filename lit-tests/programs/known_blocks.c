// RUN: %like_openmp %s --same-team
// Each loop relies on iterations that its schedule keeps on one thread.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNK = 97, N = CHUNK * 30 };
long chained[N], carried[N], part[3], thirds[3], scanned[N], bins[3][8];

__attribute__((noinline)) static void count(int i, long size) {
  long block = i / size;
  for (int copy = 0; copy < 4; copy++) bins[block > 2 ? 2 : block][chained[i] % 8] += i % 3 ? copy : i % 5 ? i / 7 : i * i % 11;
}

int main(void) {
  omp_set_schedule(omp_sched_static, CHUNK);
#pragma omp mapreduce for schedule(runtime)
  for (int i = 0; i < N; i++) chained[i] = i % CHUNK ? chained[i - 1] + 1 : 1;

  long base;
#pragma omp mapreduce for schedule(static) private(base)
  for (int i = 0; i < N; i++) {
    if (i % CHUNK == 0) base = 1000 * i;
    carried[i] = base + i % CHUNK;
  }

#pragma omp mapreduce for schedule(static, 1) num_threads(3)
  for (int i = 0; i < N; i++) part[i % 3] = part[i % 3] * 3 % 1001 + i;

#pragma omp mapreduce for
  for (int i = 0; i < N; i++) thirds[i / (N / 3)] += i;

  long size = N / 3;
#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++) scanned[i] = i + (i % size ? scanned[i - 1] : 0);

#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++) count(i, size);

  unsigned seeds[3] = {1, 2, 3};
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 0; i < N; i++) carried[i] += rand_r(&seeds[i % 3]) % 100;

  long sums[2] = {0};
  for (int i = 0; i < N; i++) sums[0] += chained[i], sums[1] += carried[i];
  printf("%ld %ld %ld %ld %ld\n", sums[0], sums[1], part[0], part[2], thirds[1]);
  printf("%ld %ld\n", scanned[N - 1], bins[1][5]);
}
