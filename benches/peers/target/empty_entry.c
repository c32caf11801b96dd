#include "timing.h"

int absent = -1, found;

static void enter(int times) {
  while (times--) {
#pragma omp target parallel for map(to : absent) map(tofrom : found)
    for (int i = 0; i < 64; i++)
      if (i == absent) found = 1;
  }
}

int main(void) { TIME(enter(SIZE), enter(SIZE), found); }
