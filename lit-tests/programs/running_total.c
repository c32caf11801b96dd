// RUN: %like_openmp %s --same-team
// A loop that shows its thread's share of a reduction can see its team. One that only compares with it cannot.
// RUN: omr-cc -O2 %s -o %t && %on_workers env OMP_NUM_THREADS=3 %t && %stats %t.stats '(tasks == 3) == (index < 3)'
#include <assert.h>
#include <stdio.h>

enum { N = 100000 };
static int marks[N], numbers[N];

int main(void) {
  int errors = 0, count = 0, skipped = 0, most = 0;
  long sum = 0;
#pragma omp mapreduce for reduction(+ : errors) schedule(static)
  for (int i = 0; i < N; i++)
    if (i % 100 == 0 && errors++ < 5) marks[i] = 1;
#pragma omp mapreduce for reduction(+ : count) schedule(static)
  for (int i = 0; i < N; i++) numbers[i] = count++;
#pragma omp mapreduce for reduction(+ : skipped) schedule(static)
  for (int i = 0; i < N; i++) {
    if (skipped++ >= 2) continue;
    marks[i] += 2;
  }
#pragma omp mapreduce for reduction(max : most) reduction(+ : sum)
  for (int i = 0; i < N; i++) {
    if (numbers[i] > most) most = numbers[i];
    sum += marks[i]++ * i;
    assert(sum >= 0);
  }
  printf("%d %d %d %d %ld\n", errors, count, skipped, most, sum);
}
