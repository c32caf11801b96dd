/* The workloads as tagged OpenMP loops. */
#include "workloads.h"

static long compute(enum workload workload, long n, long length, const float *a, const float *b, float *out) {
  long hits = 0;
  if (workload == PI) {
#pragma omp mapreduce for reduction(+ : hits)
    for (long batch = 0; batch < n; batch++) hits += hits_in_batch(batch);
  } else if (workload == MATMUL) {
#pragma omp mapreduce for collapse(2)
    for (long i = 0; i < n; i++)
      for (long j = 0; j < n; j++) out[i * n + j] = product_at(i, j, n, a, b);
  } else if (workload == NBODY) {
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) pull_on(i, n, a, b, out);
  } else {
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) out[i] = a[i] + b[i];
  }
  return hits;
}
