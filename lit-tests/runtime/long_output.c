// RUN: omr-cc -O2 %s -o %t && env OMR_ENGINE=off OMP_NUM_THREADS=1 %t | cksum > %t.wanted
// RUN: env OMR_STRICT=1 OMP_NUM_THREADS=3 %t | cksum | diff - %t.wanted
// RUN: %on_workers env OMR_WORKERS=2 %t | cksum | diff - %t.wanted
// RUN: %stats %t.stats 'len(nodes) == 2'
// More is printed than may wait in memory, by a loop and by a team. It arrives whole and in order.
#include <stdio.h>

enum { LINES = 120000 };

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < LINES; i++) printf("%1000d\n", i);
#pragma omp mapreduce
  {
    printf("%s", "");
#pragma omp for nowait
    for (int i = 0; i < LINES; i++) printf("%-1000d\n", i);
  }
}
