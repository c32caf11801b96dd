// What a task has printed is not lost when another thread of its nested loop ends the program.
// RUN: omr-cc -O2 -D_GNU_SOURCE -fomr-safe=gettid %s -o %t
// RUN: %on_workers env OMR_WORKERS=1 not %t | grep before
// RUN: env OMR_STRICT=1 not %t | grep before
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 1; i++) {
    int first = gettid();
    puts("before");
#pragma omp parallel for
    for (int j = 0; j < 200; j++) {
      usleep(1000);
      if (gettid() != first || j == 199) exit(3);
    }
  }
}
