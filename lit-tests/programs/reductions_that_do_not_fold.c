// RUN: %like_openmp %s --same-team -latomic
// Each result depends on where a thread's block starts, so the loops keep libomp's blocks.
#include <complex.h>
#include <math.h>
#include <stdio.h>

enum { N = 200000 };
static int values[N];

int main(void) {
  for (unsigned i = 0, state = 1; i < N; i++) values[i] = (state = state * 1103515245 + 12345) >> 8;

  int best = -1, records = 0;
#pragma omp mapreduce for reduction(max : best) reduction(+ : records)
  for (int i = 0; i < N; i++)
    if (values[i] > best) best = values[i], records++;

  double first = -1, second = -1;
#pragma omp mapreduce for reduction(max : first, second)
  for (int i = 0; i < N; i++) {
    second = fmax(second, fmin(first, values[i]));
    first = fmax(first, values[i]);
  }

  int narrowed = 0;
#pragma omp mapreduce for reduction(+ : narrowed)
  for (int i = 0; i < N; i++) narrowed = (unsigned char)(narrowed + values[i]);

  long truncated = 0;
#pragma omp mapreduce for reduction(+ : truncated)
  for (int i = 0; i < N; i++) truncated += values[i] % 5 - 2.5;

  int latest = -1;
#pragma omp mapreduce for reduction(max : latest)
  for (int i = 0; i < N; i++)
    if (i % 100 == 0 || values[i] > latest) latest = values[i];

  printf("%d %d %.0f %.0f %d %ld %d\n", best, records, first, second, narrowed, truncated, latest);

  double complex product = 1;
#pragma omp mapreduce for reduction(* : product)
  for (int i = 0; i < N; i++)
    if (i % 100 == 0) product = 2;

  double clamped = 0;
#pragma omp mapreduce for reduction(max : clamped)
  for (int i = 0; i < N; i++) clamped = fmin(fmax(clamped, values[i]), i % 66667 > 66000 ? 1 : 50);

  int seen[2] = {0};
#pragma omp mapreduce for reduction(| : seen)
  for (int i = 0; i < N; i++) {
    if (i == 5) seen[0] |= 1;
    if (i == 60000) seen[1] |= seen[0];
  }

  int is_open = 0;
#pragma omp mapreduce for reduction(|| : is_open)
  for (int i = 0; i < N; i++) is_open = (is_open && values[i] != values[60000]) || values[i] == values[5];
  printf("%g %g %d %d\n", creal(product), clamped, seen[1], is_open);
}
