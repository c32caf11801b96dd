// A time loop's region, on enough data for it to stay on the workers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 400, COLUMNS = 1000, STEPS = 24 };

static void smooth(unsigned long *to, const unsigned long *from) {
#pragma omp mapreduce for
  for (long i = 1; i < ROWS - 1; i++)
    for (long k = i * COLUMNS; k < (i + 1) * COLUMNS; k++) to[k] = from[k - COLUMNS] + 3 * from[k] + from[k + COLUMNS] + k;
}

static unsigned long *new_grid(void) { return calloc(ROWS * COLUMNS, sizeof(long)); }

static unsigned long checksum(const unsigned long *grid) {
  unsigned long sum = 0;
  for (long k = 0; k < ROWS * COLUMNS; k++) sum = sum * 31 + grid[k];
  return sum;
}

// Returns a checksum. `between` is the host's part of each step.
static unsigned long run(void between(int step, unsigned long *grid)) {
  unsigned long *grids[] = {new_grid(), new_grid()};
  for (int step = 0; step < STEPS; step++) {
    smooth(grids[!(step % 2)], grids[step % 2]);
    if (between) between(step, grids[!(step % 2)]);
  }
  return checksum(grids[STEPS % 2]);
}
