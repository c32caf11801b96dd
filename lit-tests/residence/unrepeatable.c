// RUN: omr-cc -O2 '-DSEED=__builtin_ia32_rdtsc()' %s -o %t && %on_workers %t | FileCheck %s --check-prefix=CLOCK
// RUN: %stats %t.stats 'not resident'
// RUN: omr-cc -O2 '-DSEED=(long)&seed / 4096' %s -o %t && not env OMR_ENGINE=processes OMR_STRICT=1 %t 2>&1 | FileCheck %s
// The host has the first run's sums of the rows, so a replay must not give it other rows.
// CLOCK: consistent
// CHECK: [OMR320]
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROWS = 4096, COLUMNS = 64 };

int main(void) {
  long *cells = calloc(ROWS * COLUMNS, sizeof(long)), sums[ROWS] = {0}, difference = 0;
  for (int step = 0; step < 8; step++) {
#pragma omp mapreduce for
    for (int i = 0; i < ROWS; i++) {
      unsigned seed = (SEED) + i;
      for (int j = 0; j < COLUMNS; j++) {
        long drawn = rand_r(&seed);
        cells[i * COLUMNS + j] += drawn, sums[i] += drawn;
      }
      if (step == 6 && i == 5) sums[i] += getppid() < 0;
    }
  }
  for (int k = 0; k < ROWS * COLUMNS; k++) difference += cells[k] - (k % COLUMNS ? 0 : sums[k / COLUMNS]);
  puts(difference ? "torn" : "consistent");
}
