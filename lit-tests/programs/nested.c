// RUN: %like_openmp %s
// Nested regions, recursive tasks and task dependences inside an iteration.
#include <omp.h>
#include <stdio.h>

static long fibonacci(int n) {
  long a, b;
  if (n < 2) return n;
#pragma omp task shared(a)
  a = fibonacci(n - 1);
#pragma omp task shared(b) if(n > 5)
  b = fibonacci(n - 2);
#pragma omp taskwait
  return a + b;
}

int main(int argc, char **argv) {
  static long grid[6][5000];
  long sums[6], chained[6];
#pragma omp mapreduce for
  for (int i = 0; i < 6; i++) {
    long sum = 0, x = 0;
#pragma omp parallel for reduction(+:sum)
    for (int j = 0; j < 5000; j++) sum += grid[i][j] = i * j + fibonacci(j % 9);
#pragma omp parallel for if(argc > 5)
    for (int j = 1; j < 5000; j++) grid[i][j] += grid[i][j - 1];
#pragma omp parallel
    {
#pragma omp single
      sum += omp_get_thread_num() < omp_get_num_threads();
    }
#pragma omp taskgroup
    {
#pragma omp task depend(out: x) shared(x)
      x = i;
#pragma omp task depend(in: x) shared(x)
      chained[i] = x + 1;
    }
    sums[i] = sum;
  }
  printf("%ld %ld %ld %ld\n", sums[0], sums[5], grid[4][4999], chained[3]);
}
