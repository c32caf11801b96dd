// Without OMR_STRICT, a time loop goes to the workers as a whole once that pays, its tiny region too.
// REQUIRES: two-cpus
// RUN: omr-cc -O2 %s -o %t && env OMR_ENGINE=off OMP_NUM_THREADS=16 %t > %t.wanted
// RUN: %on_workers env OMR_STRICT= OMP_NUM_THREADS=1 OMR_WORKERS=8 %t | diff - %t.wanted
// RUN: %stats %t.stats 'fallback is None' 'entries[0]["engine"] == "threads"' \
// RUN:   'len({entry["region"] for entry in entries if entry["resident"] and entry["host_tasks"] == 0}) == 2'
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROWS = 16, COLUMNS = 16384, STEPS = 150 };

int main(void) {
  unsigned *cells = calloc(ROWS * COLUMNS, sizeof *cells), hash = 0;
  for (int step = 0; step < STEPS; step++) {
    // It waits, so that its length does not depend on the machine.
#pragma omp mapreduce for
    for (int row = 0; row < ROWS; row++) {
      usleep(2000);
      for (int k = row * COLUMNS; k < (row + 1) * COLUMNS; k++) cells[k] = cells[k] * 3 + k;
    }
#pragma omp mapreduce for
    for (int row = 0; row < ROWS; row++) cells[row * COLUMNS] += step;
  }
  for (int k = 0; k < ROWS * COLUMNS; k++) hash = hash * 31 + cells[k];
  printf("%x\n", hash);
}
