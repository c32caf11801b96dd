// RUN: %like_openmp %s --same-team --falls-back OMR305
// A function that the mapper lacks advances a private seed, which must last for a thread's whole share.
#include <stdio.h>
#include <unistd.h>

static long advance(long *seed) { return *seed += 1 + (getppid() < 0); }
long (*draw)(long *) = advance;

int main(void) {
  long seed = 5, sum = 0;
#pragma omp mapreduce for firstprivate(seed) reduction(+:sum) schedule(static)
  for (int i = 0; i < 1000; i++) sum += draw(&seed);
  printf("%ld\n", sum);
}
