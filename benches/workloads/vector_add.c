/* Adds two datasets of SIZE words into a third. */
#include "elements.h"
#include "timing.h"

#pragma omp mapreduce data create
uint64_t augend[SIZE:nodes];
#pragma omp mapreduce data create
uint64_t addend[SIZE:nodes];
#pragma omp mapreduce data create
uint64_t result[SIZE:nodes];

static void fill(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) augend[i] = word(FIRST, i), addend[i] = word(SECOND, i);
}

static void add(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) result[i] = augend[i] + addend[i];
}

static uint64_t checksum(void) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < SIZE; i++) sum += weighted(result[i], i);
  return sum;
}

int main(void) { TIME(fill(), add(), checksum()); }
