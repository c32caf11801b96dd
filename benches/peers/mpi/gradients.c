/* Each rank has its rows of the matrix, and exchanges the edges of the search direction. */
#include "slabs.h"

static double squares;

static double total(double own) {
  MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  return own;
}

static void step(struct matrix a, double *x, double *r, double *p, double *q) {
  const long low = (long)first * SIZE, high = (long)end * SIZE;
  double pq = 0, next = 0;
  exchange(p, SIZE * sizeof(double));
  for (long i = low; i < high; i++) pq += p[i] * (q[i] = row_times(a, i - low, p));
  double alpha = squares / total(pq);
  for (long i = low; i < high; i++) x[i] += alpha * p[i], r[i] -= alpha * q[i], next += r[i] * r[i];
  next = total(next);
  double beta = next / squares;
  for (long i = low; i < high; i++) p[i] = r[i] + beta * p[i];
  squares = next;
}

int main(void) {
  take_slab();
  const long n = (long)SIZE * SIZE;
  struct matrix a = laplacian((long)first * SIZE, (long)end * SIZE);
  double *x = NEW(double, n), *r = NEW(double, n), *p = NEW(double, n), *q = NEW(double, n);
  for (long i = (long)first * SIZE; i < (long)end * SIZE; i++) r[i] = p[i] = noise(i), squares += r[i] * r[i];
  squares = total(squares);
  MEASURE(step(a, x, r, p, q), step(a, x, r, p, q), MPI_Reduce(x, q, n, MPI_DOUBLE, MPI_SUM, 0, WORLD),
          rank ? (void)0 : print_reals(seconds, q, n));
  MPI_Finalize();
}
