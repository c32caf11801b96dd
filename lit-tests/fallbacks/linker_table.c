// RUN: %like_openmp %s --same-team --falls-back OMR306
#include <omp.h>
#include <stdio.h>

static int entry __attribute__((section("table"), used)) = 1;
extern int __start_table[];
int seen[3];

int main(void) {
#pragma omp mapreduce
  {
    if (omp_get_thread_num() == 2) entry = 7;
#pragma omp barrier
    seen[omp_get_thread_num()] = __start_table[0];
  }
  printf("%d %d %d\n", seen[0], seen[1], seen[2]);
}
