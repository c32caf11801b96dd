// For each line of its input, runs so many steps of a stencil. With a line of 0 it prints a checksum, which fetches the grid.
// With a negative one, every task reads a new table.
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 512, COLUMNS = 1024, CELLS = ROWS * COLUMNS };

static unsigned long read_table(void) {
  unsigned long *table = malloc(4L * CELLS * sizeof *table), sum = 0;
  for (long k = 0; k < 4L * CELLS; k++) table[k] = k * k;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < 16; i++)
    for (long k = i; k < 4L * CELLS; k += 64) sum += table[k];
  return sum;
}

int main(void) {
  unsigned long *from = calloc(CELLS, sizeof *from), *to = calloc(CELLS, sizeof *to);
  for (int steps; scanf("%d", &steps) == 1; fflush(stdout)) {
    unsigned long sum = steps < 0 ? read_table() : 0;
    for (long k = 0; steps == 0 && k < CELLS; k++) sum = sum * 31 + from[k];
    for (; steps > 0; steps--) {
      from[CELLS / 3] += steps;
#pragma omp mapreduce for reduction(+ : sum)
      for (long i = 1; i < ROWS - 1; i++) {
        for (long k = i * COLUMNS; k < (i + 1) * COLUMNS; k++) sum += to[k] = from[k - COLUMNS] + 3 * from[k] + from[k + COLUMNS] + k;
        if (i == 1) printf("step\n");
      }
      unsigned long *written = to;
      to = from, from = written;
    }
    printf("sum %lu\n", sum);
  }
}
