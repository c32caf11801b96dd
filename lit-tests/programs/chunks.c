// RUN: %like_openmp %s
// A chunk runs in order on one thread, and so does a loop with num_threads(1).
#include <stdio.h>
#include <stdlib.h>

enum { N = 100003, CHUNK = 1000 };
static long sums[N], steps[N];
static double draws[N], ramp[N];

static long total(const long *values) {
  long sum = 0;
  for (int i = 0; i < N; i++) sum += values[i] * (i % 7 + 1);
  return sum;
}

void advance(long *to, const long *from, int threads) {
#pragma omp mapreduce for num_threads(threads)
  for (int i = 1; i < N; i++) to[i] = from[i - 1] + 1;
}

int main(void) {
  unsigned short state[3];
  double level, sum = 0;
#pragma omp mapreduce for schedule(static, CHUNK) private(state)
  for (int i = 0; i < N; i++) {
    if (i % CHUNK == 0) state[0] = state[1] = state[2] = i / CHUNK;
    draws[i] = erand48(state);
  }
#pragma omp mapreduce for schedule(dynamic, CHUNK) private(level)
  for (int i = 0; i < N; i++) ramp[i] = level = i % CHUNK == 0 ? i : level + 0.5;
#pragma omp mapreduce for schedule(monotonic : static, CHUNK)
  for (int i = 0; i < N; i++) sums[i] = i % CHUNK == 0 ? 1 : sums[i - 1] + 1;
  advance(steps, steps, 1);
  for (int i = 0; i < N; i++) sum += draws[i] + ramp[i];
  printf("%a %ld %ld\n", sum, total(sums), total(steps));
}
