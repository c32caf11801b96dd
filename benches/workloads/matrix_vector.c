/* Multiplies a SIZE by SIZE dataset, scattered by rows, with a vector that every node has whole. */
#include "elements.h"
#include "timing.h"

#pragma omp mapreduce data create
double matrix[SIZE:nodes][SIZE];
#pragma omp mapreduce data create
double vector[SIZE];
#pragma omp mapreduce data create
double result[SIZE:nodes];

static void fill(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) {
    vector[i] = real(SECOND, i);
    for (long j = 0; j < SIZE; j++) matrix[i][j] = real(FIRST, i * SIZE + j);
  }
}

static void multiply(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) {
    double sum = 0;
    for (long j = 0; j < SIZE; j++) sum += matrix[i][j] * vector[j];
    result[i] = sum;
  }
}

static uint64_t checksum(void) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < SIZE; i++) sum += weighted(result[i], i);
  return sum;
}

int main(void) { TIME(fill(), multiply(), checksum()); }
