// RUN: omr-cc -O2 %s -o %t
// RUN: for run in $(seq 50); do env OMR_ENGINE=threads OMR_STRICT=1 OMP_NUM_THREADS=1 %t || exit 1; done
// A replay that may be taken back has a thread hold its second lock. That thread must have left libomp when the region ends.
#include <stddef.h>

int __kmpc_global_num_threads(void *location);

long firsts[100], seconds[100];
int first_count, second_count;

void collect(const long *values, long *copies, long *to_first, long *to_second) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
#pragma omp critical(first)
    to_first[first_count++] = i;
#pragma omp critical(second)
    to_second[second_count++] = i;
    copies[i] = values[i];
  }
}

int main(void) {
  static long values[100], copies[100];
  void (*volatile with_unknown_pointers)(const long *, long *, long *, long *) = collect;
  with_unknown_pointers(values, copies, firsts, seconds);
  return second_count != 100 || __kmpc_global_num_threads(NULL) != 1;
}
