// RUN: %like_openmp %s --same-team
// A combiner that reads what the loop writes, and variables that the loop does not only fold into.
#include <stdio.h>

enum { N = 3000 };
double score[N];

static int better(int a, int b) { return score[a] > score[b] ? a : b; }

#pragma omp declare reduction(best : int : omp_out = better(omp_in, omp_out)) initializer(omp_priv = omp_orig)
#pragma omp declare reduction(best : double * : omp_out = *omp_in > *omp_out ? omp_in : omp_out) \
    initializer(omp_priv = omp_orig)

int main(void) {
  static double lowest = -1;
  double *pointer = &lowest;
  int index = 0, any = 0, capped = 0, busiest = 0;
  unsigned hash = 0;
  score[0] = -1;
#pragma omp mapreduce for reduction(best : index)
  for (int i = 1; i < N; i++) {
    score[i] = i * 7919 % 3001;
    if (score[i] > score[index]) index = i;
  }
#pragma omp mapreduce for reduction(best : pointer)
  for (int i = 1; i < N; i++) {
    score[i] = i * 104729 % 3001;
    if (score[i] > *pointer) pointer = score + i;
  }
#pragma omp mapreduce for reduction(+ : any)
  for (int i = 0; i < N; i++)
    if (i % 50 == 0) any = 1;
#pragma omp mapreduce for reduction(+ : capped)
  for (int i = 0; i < N; i++)
    if (capped < 10) capped++;
#pragma omp mapreduce for reduction(^ : hash)
  for (int i = 0; i < N; i++) hash = hash * 31 + i;
#pragma omp mapreduce for reduction(max : busiest)
  for (int i = 0; i < N; i++) busiest++;
  long truncated = 0;
  int last_fits = 1;
#pragma omp mapreduce for reduction(+ : truncated)
  for (int i = 0; i < N; i++) truncated += i % 7 - 2.7;
#pragma omp mapreduce for reduction(&& : last_fits)
  for (int i = 0; i < N; i++) last_fits = i % 1000 == 999;
  double step = 1;
  unsigned bits = 0;
  int fits = 1;
#pragma omp mapreduce for reduction(min : step)
  for (int i = 0; i < N; i++)
    if (i % 100 == 0) step = (step > 1 ? 1 : step) / 2;
#pragma omp mapreduce for reduction(| : bits)
  for (int i = 0; i < N; i++) bits ^= 1u << i / 500 % 2 * 5 | (i == 0);
#pragma omp mapreduce for reduction(&& : fits)
  for (int i = 0; i < N; i++) {
    if (i % 1000 == 900) fits = 1;
    if (i % 1000 == 100) fits = 0;
  }
  int first = 0, latest = 0, mixed = 0;
  long pair[2] = {0};
#pragma omp mapreduce for reduction(max : first)
  for (int i = 0; i < N; i++)
    if (first <= 0 && i % 101 == 3) first = i;
#pragma omp mapreduce for reduction(max : latest)
  for (int i = 0; i < N; i++)
    if (i * 7919 % 101 != latest) latest = i * 7919 % 101;
#pragma omp mapreduce for reduction(| : mixed)
  for (int i = 0; i < N; i++) mixed = mixed & 7 | 1 << i % 11;
#pragma omp mapreduce for reduction(+ : pair[:2])
  for (int i = 0; i < N; i++) pair[0] += i, pair[1] = pair[0] + 1;
  printf("%d %d %d %ld\n", first, latest, mixed, pair[1]);
  printf("%g %u %d\n", step, bits, fits);
  printf("%ld %d\n", truncated, last_fits);
  printf("%d %td %d %d %x %d\n", index, pointer - score, any, capped, hash, busiest);
}
