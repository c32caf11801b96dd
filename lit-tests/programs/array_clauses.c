// RUN: %like_openmp %s
// The clause forms: whole arrays, sections, members, and a reduction that starts from a non-zero value.
#include <stdio.h>
#include <stdlib.h>
#define N 100000

int a[N], b[N];
struct series { long length; double *values; };

int main(void) {
  int i;
  long sum = 7;
  for (i = 0; i < N; i++) b[i] = i % 97;

#pragma omp mapreduce for input(b[]) output(a[])
  for (i = 0; i < N; i++) a[i] = b[i] + 1;

#pragma omp mapreduce for input(a[]) \
    output(sum) reduction(+:sum)
  for (i = 0; i < N; i++) sum += 2 * a[i];

  struct series s = {N, malloc(N * sizeof(double))};
#pragma	omp	mapreduce for input(a[0:N]) output(s.values[0:s.length]) // tabs and a comment
  for (long k = 0; k < s.length; k++) s.values[k] = a[k] * 0.5;

  printf("%ld %d %.1f line %d\n", sum, a[N - 1], s.values[N - 2], __LINE__);
}
