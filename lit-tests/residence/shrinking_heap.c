// RUN: omr-cc -O2 %s -o %t && env OMR_ENGINE=off %t > %t.wanted
// RUN: for loader in env /lib64/ld-linux-x86-64.so.2; do %on_workers $loader %t | diff - %t.wanted || exit 1; \
// RUN:   %stats %t.stats 'index < 3 or resident' || exit 1; done
// The heap shrinks and grows again under blocks that are away. Started through the loader, it lies below the program.
#include <stdio.h>
#include <unistd.h>

enum { COUNT = 400000 };

int main(void) {
  puts("rounds");
  for (int round = 0; round < 5; round++) {
    unsigned long *cells = sbrk(COUNT * sizeof *cells), sum = 0;
    for (long i = 0; i < COUNT; i++) cells[i] = round + i;
    for (int step = 0; step < 5; step++) {
#pragma omp mapreduce for reduction(+ : sum)
      for (long i = 0; i < COUNT; i++) sum += cells[i] = 3 * cells[i] + step;
    }
    printf("%lu\n", sum);
    if (sbrk(0) == cells + COUNT) sbrk(-COUNT * sizeof *cells);
  }
}
