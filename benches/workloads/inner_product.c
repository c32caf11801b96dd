/* The inner product of two datasets of SIZE words, modulo 2^64. */
#include "elements.h"
#include "timing.h"

#pragma omp mapreduce data name("first-factor") create
uint64_t a[SIZE:nodes];
#pragma omp mapreduce data name("second-factor") create
uint64_t b[SIZE:nodes];

static void fill(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) a[i] = word(FIRST, i), b[i] = word(SECOND, i);
}

static uint64_t multiply(void) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < SIZE; i++) sum += a[i] * b[i];
  return sum;
}

int main(void) {
  uint64_t product;
  TIME(fill(), product = multiply(), product);
}
