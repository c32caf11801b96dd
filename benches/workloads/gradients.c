/* Conjugate gradients on a sparse matrix of SIZE * SIZE rows, with three regions for each step. */
#include "stepping.h"
#include "timing.h"

static const long n = (long)SIZE * SIZE;
static double squares;

static void step(struct matrix a, double *x, double *r, double *p, double *q) {
  double pq = 0, next = 0;
#pragma omp mapreduce for reduction(+ : pq)
  for (long i = 0; i < n; i++) pq += p[i] * (q[i] = row_times(a, i, p));
  double alpha = squares / pq;
#pragma omp mapreduce for reduction(+ : next)
  for (long i = 0; i < n; i++) x[i] += alpha * p[i], r[i] -= alpha * q[i], next += r[i] * r[i];
  double beta = next / squares;
#pragma omp mapreduce for
  for (long i = 0; i < n; i++) p[i] = r[i] + beta * p[i];
  squares = next;
}

int main(void) {
  struct matrix a = laplacian(0, n);
  double *x = NEW(double, n), *r = NEW(double, n), *p = NEW(double, n), *q = NEW(double, n);
  for (long i = 0; i < n; i++) r[i] = p[i] = noise(i), squares += r[i] * r[i];
  TIME_REALS(step(a, x, r, p, q), step(a, x, r, p, q), x, n);
}
