/* Enters a loop that does nothing, SIZE times. The test keeps the compiler from removing the region. */
#include "timing.h"

int absent = -1, found;

static void enter(int times) {
  while (times--) {
#pragma omp mapreduce for
    for (int i = 0; i < 64; i++)
      if (i == absent) found = 1;
  }
}

int main(void) { TIME(enter(SIZE), enter(SIZE), found); }
