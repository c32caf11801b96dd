// RUN: %like_openmp %s --levels=-O0,-O1,-O3
// The clauses that need more than a share of the iterations.
#include <stdio.h>

static long h[12] = {1, 2, 3};

int main(int argc, char **argv) {
  int n = 1000 + argc, both = 7, step = 3, where = -1, i;
  long out[1001], sum = 0;
#pragma omp mapreduce for firstprivate(both) lastprivate(both)
  for (i = 0; i < n; i++) {
    out[i] = i == n - 1 ? (both = 99) : i;
  }
  printf("%d %ld\n", both, out[500]);

#pragma omp mapreduce for linear(step : 2) schedule(static, 5)
  for (i = 0; i < n; i++) { out[i] = step; step += 2; }
  printf("%d %ld %ld\n", step, out[0], out[n - 1]);

#pragma omp mapreduce for simd reduction(+:sum) if(parallel: n > 10) num_threads(argc + 1) proc_bind(close) lastprivate(where)
  for (i = 0; i < n; i++) { sum += out[i]; where = i; }
#pragma omp mapreduce for schedule(runtime) reduction(+:h[2:argc + 4]) default(none) shared(n, argc)
  for (int k = 0; k < n; k++) h[2 + k % (argc + 4)] += k;
#pragma omp mapreduce for schedule(auto) reduction(-:sum) if(argc > 5)
  for (short k = 0; k < 100; k++) sum -= k;
#pragma omp mapreduce for schedule(nonmonotonic: dynamic) reduction(+:sum)
  for (long *p = out; p != out + n; p++) sum += *p;
#pragma omp mapreduce for schedule(static, 2000000000) reduction(+:sum)
  for (unsigned k = 0; k < 10; k++) sum += k;
  printf("%ld %d %ld %ld %ld\n", sum, where, h[1], h[2], h[6]);

  // The loop reads a variable that it may have written, so each thread number is a task.
#pragma omp mapreduce for firstprivate(both) lastprivate(both)
  for (i = 0; i < n; i++) {
    out[i] = both;
    if (i == n - 1) both += i;
#pragma omp atomic seq_cst
    sum += i;
  }
  printf("%d %ld %ld\n", both, out[n - 2], sum);
}
