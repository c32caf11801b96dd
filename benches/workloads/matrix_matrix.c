/* Multiplies two SIZE by SIZE datasets into a third, which is scattered by blocks. */
#include "elements.h"
#include "timing.h"

/* SIZE is a multiple of WIDE. */
enum { TILE = 64, WIDE = 256 };

#pragma omp mapreduce data create
double left[SIZE:nodes][SIZE];
#pragma omp mapreduce data create
double right[SIZE][SIZE];
#pragma omp mapreduce data create
double result[SIZE:nodes][SIZE:nodes];

static void fill(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++)
    for (long j = 0; j < SIZE; j++) left[i][j] = real(FIRST, i * SIZE + j), right[i][j] = real(SECOND, i * SIZE + j);
}

/* A new dataset is all zeros. */
static void multiply(void) {
#pragma omp mapreduce for collapse(2)
  for (long rows = 0; rows < SIZE; rows += TILE)
    for (long columns = 0; columns < SIZE; columns += WIDE)
      for (long inner = 0; inner < SIZE; inner += TILE)
        for (long i = rows; i < rows + TILE; i++)
          for (long k = inner; k < inner + TILE; k++) {
            double factor = left[i][k];
#pragma omp simd
            for (long j = columns; j < columns + WIDE; j++) result[i][j] += factor * right[k][j];
          }
}

static uint64_t checksum(void) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < SIZE; i++)
    for (long j = 0; j < SIZE; j++) sum += weighted(result[i][j], i * SIZE + j);
  return sum;
}

int main(void) { TIME(fill(), multiply(), checksum()); }
