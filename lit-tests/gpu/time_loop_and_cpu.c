// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program > %t.wanted
// DEFINE: %{in_steps} = %on_gpu env OMR_RESIDENT=always OMR_CHECKPOINT=1000 OMR_TASKS=8

// After the time loop, several threads write the blocks that were on the device.
// RUN: %{in_steps} %t/program | diff - %t.wanted
// RUN: %stats %t.stats 'resident or index not in (1, 2, 3)' 'not entries[-1]["resident"]'

// The steps ran on the CPU and read little of the table. Their replay tries the GPU again, which is sent all of it.
// RUN: %{in_steps} DOUBLE_FAIL='cuLaunchKernel 1 700' %t/program | diff - %t.wanted
// RUN: %stats %t.stats 'entries[4]["replayed_entries"] == 3'
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { COLUMNS = 16384, ROWS = 128, N = COLUMNS * ROWS, TABLE = 2000000 };

int main(void) {
  unsigned *cells = malloc(N * sizeof *cells), *picks = malloc(N * sizeof *picks), hash = 0;
  for (long i = 0; i < N; i++) cells[i] = i * i, picks[i] = i % 1000;
  for (int step = 0; step < 24; step++) {
    unsigned *table = malloc(TABLE * sizeof *table);
    for (long i = 0; i < TABLE; i++) table[i] = i + step;
    if (step == 4) {
#pragma omp mapreduce for
      for (long i = 0; i < 8; i++) cells[i] += i == 7 && getppid() > 0;
    }
#pragma omp mapreduce for input(table[0 : TABLE])
    for (long i = 0; i < N; i++) cells[i] = cells[i] * 3 + table[picks[i]];
    if (step > 4) free(table);
  }
#pragma omp mapreduce for
  for (long column = 0; column < COLUMNS; column += 256)
    for (long row = 0; row < ROWS; row += 1 + column % 3 * 2) cells[row * COLUMNS + column] += row + (time(NULL) > 0);
  for (long i = 0; i < N; i++) hash = hash * 31 + cells[i];
  printf("%x\n", hash);
}
