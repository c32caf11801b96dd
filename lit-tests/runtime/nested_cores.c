// A nested loop spreads over the cores that the worker's tasks leave idle.
// RUN: omr-cc -O2 -D_GNU_SOURCE -fomr-safe=gettid %s -o %t
// RUN: %on_workers env OMR_WORKERS=1 %t | FileCheck %s
// CHECK: as many as there are cores for
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  int threads[200], others = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 1; i++) {
#pragma omp parallel for
    for (int j = 0; j < 200; j++) { usleep(1000); threads[j] = gettid(); }
  }
  for (int j = 0; j < 200; j++) others += threads[j] != threads[0];
  if ((others > 0) == (omp_get_num_procs() > 1)) puts("as many as there are cores for");
}
