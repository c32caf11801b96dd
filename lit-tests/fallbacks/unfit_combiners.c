// RUN: %like_openmp %s --falls-back OMR208
// Partial results are folded outside any task, where nothing can be deferred and workers' writes are yet to come.
#include <stdio.h>
#include <unistd.h>

static void add_atomically(long *into, long from) {
#pragma omp atomic
  *into += from;
}
static void add_under_lock(long *into, long from) {
#pragma omp critical
  *into += from;
}
#pragma omp declare reduction(atomically : long : add_atomically(&omp_out, omp_in))
#pragma omp declare reduction(locked : long : add_under_lock(&omp_out, omp_in))

double scores[1000];
int debug;

static int higher(int a, int b) {
  if (debug) printf("%d\n", getppid());
  return scores[a] > scores[b];
}
int (*is_better)(int, int) = higher;
static int pick(int a, int b) { return a < 0 || (b >= 0 && is_better(b, a)) ? b : a; }
#pragma omp declare reduction(best : int : omp_out = pick(omp_out, omp_in)) initializer(omp_priv = -1)

int main(void) {
  long first = 0, second = 0;
  int winner = -1;
#pragma omp mapreduce for reduction(atomically : first)
  for (int i = 0; i < 1000; i++) first += i;
#pragma omp mapreduce for reduction(locked : second)
  for (int i = 0; i < 1000; i++) second += i;
#pragma omp mapreduce for reduction(best : winner)
  for (int i = 0; i < 1000; i++) {
    scores[i] = -(i - 700.) * (i - 700.);
    if (winner < 0 || scores[i] > scores[winner]) winner = i;
  }
  printf("%ld %ld %d\n", first, second, winner);
}
