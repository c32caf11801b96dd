// RUN: %like_openmp %s --same-team
// Each loop relies on iterations that its schedule keeps on one thread.
#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 97, N = CHUNK * 30 };
long chained[N], carried[N], part[3], thirds[3], scanned[N], bins[3][8], rows[3][N], last[3];
char owner[N];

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

  int threads = omp_get_max_threads();
#pragma omp mapreduce for schedule(static, 1)
  for (int i = threads; i < N; i++) chained[i] += chained[i - threads];

  for (int i = 0; i < N; i++) owner[i] = i % 3;
  omp_set_schedule(omp_sched_static, 1);
#pragma omp mapreduce for schedule(runtime)
  for (int i = 0; i < N; i++) part[owner[i]] += i;

#pragma omp mapreduce for collapse(2) schedule(static)
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < size; j++) thirds[i] += j;

#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++) thirds[i < size ? 0 : i < 2 * size ? 1 : 2] += i;

#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++)
    if (i / size == 1) thirds[1] += i;

#pragma omp mapreduce for collapse(2) schedule(static)
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < N; j++) rows[i][j] = j + (j ? rows[i][j - 1] : 0);

#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++) {
    if (i % size) memcpy(scanned + i, scanned + i - 1, sizeof *scanned);
    scanned[i]++;
  }

#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++)
    if (i % 7 == 0) last[i / size] = i;
  printf("%ld %ld %ld\n", rows[1][N - 1], last[0], last[2]);

#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < N; i++) {
    if (i % size == 0) errno = 0;
    carried[i] += strtol(i % size == 7 ? "99999999999999999999" : "1", NULL, 10) % 10;
    carried[i] += errno == ERANGE;
  }

  long sums[2] = {0};
  for (int i = 0; i < N; i++) sums[0] += chained[i], sums[1] += carried[i];
  printf("%ld %ld %ld %ld %ld\n", sums[0], sums[1], part[0], part[2], thirds[1]);
  printf("%ld %ld\n", scanned[N - 1], bins[1][5]);
}
