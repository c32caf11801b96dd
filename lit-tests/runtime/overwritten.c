// An array that a loop overwrites whole is not sent. Whatever only looks like one is, and comes back right.
// RUN: %like_openmp %s
// RUN: omr-cc -O2 %s -o %t && %on_workers env OMR_WORKERS=3 %t
// RUN: %stats %t.stats '(bytes_in < 2**20) == (index < 2)'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 700001 };

static long *fresh(long *old) {
  unsigned long hash = 0;
  for (long i = 0; old && i < N; i++) hash = hash * 31 + old[i];
  printf("%lx\n", hash);
  long *array = malloc(N * sizeof *array);
  for (long i = 0; i < N; i++) array[i] = ~i * 0x1234567890123;
  return array;
}

static void copy(long *to, const long *from, int count) {
#pragma omp mapreduce for
  for (int i = 0; i < count; i++) to[i] = from[i] + 1;
}

int main(int count, char **arguments) {
  long *a = fresh(NULL), n = N - 1 + count;
  // Zeros equal what a worker's memory holds before it is fetched.
#pragma omp mapreduce for
  for (long i = 3; i < n - 5; i++) a[i] = i % 3 ? 0 : i;
  char *bytes = (char *)(a = fresh(a));
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < 8 * N / 3; i++) memcpy(bytes + 3 * i, &i, 3);

  a = fresh(a);
  copy(a, a, n);
  a = fresh(a);
#pragma omp mapreduce for
  for (long i = 0; i < n; i++) if (i % 1000) a[i] = i;
  a = fresh(a);
#pragma omp mapreduce for
  for (long i = 0; i < n / 2; i++) a[2 * i] = i;
  a = fresh(a);
#pragma omp mapreduce for
  for (long i = 0; i < n; i++) *(int *)(a + i) = i;
  fresh(a);
}
