/* Each iteration replaces a row of results, which it grows as it finds them. A candidate takes SIZE steps. */
#include <stdlib.h>

#include "churn.h"
#include "timing.h"

enum { ROWS = 20000, CANDIDATES = 100 };

static struct {
  uint64_t *values;
  int count;
} rows[ROWS];

static void search(void) {
#pragma omp mapreduce for schedule(dynamic, 16)
  for (int row = 0; row < ROWS; row++) {
    uint64_t *values = NULL;
    int count = 0, room = 0;
    for (int candidate = 0; candidate < CANDIDATES; candidate++) {
      uint64_t value = churn(row * CANDIDATES + candidate, SIZE);
      if (value % 4) continue;
      if (count == room) values = realloc(values, (room = 2 * room + 1) * sizeof *values);
      values[count++] = value;
    }
    free(rows[row].values);
    rows[row].values = values, rows[row].count = count;
  }
}

static unsigned long checksum(void) {
  unsigned long sum = 0;
  for (int row = 0; row < ROWS; row++)
    for (int k = 0; k < rows[row].count; k++) sum = sum * 31 + rows[row].values[k];
  return sum;
}

int main(void) { TIME(search(), search(), checksum()); }
