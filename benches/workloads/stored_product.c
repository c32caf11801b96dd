/* The inner product of the datasets that inner_product.c leaves, which no process has read yet. With a STRIDE of a
 * page it is an empty mapper. The warm-up reads only their start. */
#include "timing.h"
#include <stdint.h>

enum { WARM_WORDS = 8192 };

#pragma omp mapreduce data name("first-factor")
uint64_t a[SIZE:nodes];
#pragma omp mapreduce data name("second-factor")
uint64_t b[SIZE:nodes];

static uint64_t multiply(long count) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < count; i += STRIDE) sum += a[i] * b[i];
  return sum;
}

int main(void) {
  uint64_t product;
  TIME(multiply(WARM_WORDS), product = multiply(SIZE), product);
}
