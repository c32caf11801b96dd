// Each kind of minimum and maximum gives the same result in vector registers. The last loop needs its own in scalar ones.
// RUN: env OMR_CC_DUMP=%t omr-cc -O2 -c %s -o %t.o && cat %t/*.mapper.x86-64-v3.ll > %t.all
// RUN: for kind in smax smin umax umin; do grep -q "call <4 x i32> @llvm.$kind.v4i32" %t.all || exit 1; done
// RUN: %like_openmp %s
#include <stdio.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
enum { ROWS = 40, COLUMNS = 301 };
static unsigned cells[ROWS][COLUMNS], ends[ROWS][4];

int main(int count, char **arguments) {
  unsigned hash = 0;
  for (int i = 0; i < ROWS * COLUMNS; i++) cells[i / COLUMNS][i % COLUMNS] = i * 2654435761u;
#pragma omp mapreduce for
  for (int i = 0; i < ROWS; i++) {
    unsigned *row = cells[i], last = i, before = 7;
    int best = 0, place = 0, run = count;
    for (int j = 0; j < COLUMNS; j++) {
      unsigned next = MIN(MAX(last - row[j], before + count), MAX(row[j], 1u << 30));
      next = MIN(next + 3, before - 5), before = last, row[j] = last = next;
    }
    for (int j = 1; j < COLUMNS; j++) row[j] = run = MIN(MAX((int)(run - row[j]), (int)row[j]), MAX(run, -5));
    for (int j = 0; j < COLUMNS; j++) {
      run = MAX(MAX(run - 9, 0), MAX((int)row[j] % 1000, run / 2));
      if (run > best) best = run, place = j;
    }
    ends[i][0] = last, ends[i][1] = before, ends[i][2] = best, ends[i][3] = place;
  }
  for (int i = 0; i < ROWS * COLUMNS; i++) hash = hash * 31 + cells[i / COLUMNS][i % COLUMNS] + ends[i % ROWS][i / ROWS % 4];
  printf("%x\n", hash);
}
