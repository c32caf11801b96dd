// RUN: %like_openmp %s --same-team
// What a thread does to its reduction before the loop counts once per thread, also where no barrier follows.
#include <stdio.h>

struct pair { long a, b; };
#pragma omp declare reduction(plus : long : omp_out += omp_in) initializer(omp_priv = 0)
#pragma omp declare reduction(plus : struct pair : omp_out.a += omp_in.a, omp_out.b += omp_in.b)

static void raise_by(long *value, long step) { *value += step; }

int main(void) {
  long added = 0, assigned = 0, called = 0, declared = 0, array[2] = {0};
  struct pair pair = {0, 0};
#pragma omp mapreduce reduction(+ : added)
  {
    added += 1000;
#pragma omp for nowait
    for (int i = 0; i < 100; i++) added++;
  }
#pragma omp mapreduce reduction(+ : assigned)
  {
    assigned = 1000;
#pragma omp for nowait
    for (int i = 0; i < 100; i++) assigned++;
  }
#pragma omp mapreduce reduction(+ : called)
  {
    raise_by(&called, 1000);
#pragma omp for nowait
    for (int i = 0; i < 100; i++) called++;
  }
#pragma omp mapreduce reduction(plus : declared)
  {
    declared += 1000;
#pragma omp for nowait
    for (int i = 0; i < 100; i++) declared++;
  }
#pragma omp mapreduce reduction(+ : array)
  {
    array[0] += 1000;
#pragma omp for nowait
    for (int i = 0; i < 100; i++) array[0]++;
  }
#pragma omp mapreduce reduction(plus : pair)
  {
    pair.b = 1000;
#pragma omp for nowait
    for (int i = 0; i < 100; i++) pair.b++;
  }
  printf("%ld %ld %ld %ld %ld %ld\n", added, assigned, called, declared, array[0], pair.b);
}
