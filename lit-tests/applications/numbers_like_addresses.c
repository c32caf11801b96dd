// Read at an odd offset, one of these numbers and the zeros before it often make an address in a worker's libraries. That
// is chance, and must not keep the region from the workers.
// RUN: omr-cc -O2 %s -o %t
// RUN: for run in $(seq 12); do %on_workers env OMR_WORKERS=1 %t || exit; done
#include <stdlib.h>

enum { ROWS = 64, COLUMNS = 1 << 12, FIRST = 0x2a0000 };
long *rows[ROWS];

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < ROWS; i++) {
    rows[i] = malloc(COLUMNS * sizeof(long));
    for (int k = 0; k < COLUMNS; k++) rows[i][k] = FIRST + i * COLUMNS + k;
  }
  return rows[ROWS - 1][0] != FIRST + (ROWS - 1) * COLUMNS;
}
