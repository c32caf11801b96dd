// RUN: omr-cc -O2 %s -o %t
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 OMP_NUM_THREADS=4,3,2 OMP_MAX_ACTIVE_LEVELS=1 %t 2>&1 | FileCheck %s
// RUN: env OMR_ENGINE=processes OMR_STRICT=1 OMP_NUM_THREADS=4,3,2 OMP_MAX_ACTIVE_LEVELS=1 %t 2>&1 | FileCheck %s
// CHECK: flushed 2
// CHECK-NEXT: unbuffered
// CHECK-NEXT: buffered
#include <omp.h>
#include <stdio.h>

int main(void) {
#pragma omp mapreduce
#pragma omp master
  {
#pragma omp parallel
    printf("flushed %d\n", omp_get_max_threads());
    fflush(stdout);
    puts("buffered");
    fputs("unbuffered\n", stderr);
  }
}
