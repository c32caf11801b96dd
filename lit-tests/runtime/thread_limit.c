// RUN: omr-cc -O2 %s -o %t
// RUN: env OMR_ENGINE=processes OMR_STRICT=1 OMP_THREAD_LIMIT=4 OMP_MAX_ACTIVE_LEVELS=2 %t | FileCheck %s
// Two threads of the outer team count against the limit.
// CHECK: a team of 2
#include <omp.h>
#include <stdio.h>

int main(void) {
#pragma omp parallel num_threads(3)
#pragma omp master
#pragma omp mapreduce num_threads(4)
#pragma omp master
  printf("a team of %d\n", omp_get_num_threads());
}
