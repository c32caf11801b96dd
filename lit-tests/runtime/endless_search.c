// The later tasks never end, and so look like the ones to start first. The task that ends the program must still get its turn.
// RUN: omr-cc -O2 %s -o %t && %on_workers env OMR_WORKERS=2 timeout 60 %t | grep -x 'found 2'
// RUN: %stats %t.stats 'engine == "processes"'
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
#pragma omp mapreduce for
  for (int size = 0; size < 12; size++) {
    usleep(size < 4 ? 150000 : 1000000000);
    if (size == 2) printf("found %d\n", size), exit(0);
  }
}
