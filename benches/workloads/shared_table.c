/* Every iteration reads the whole of a table of SIZE words, which no worker has seen before. */
#include "elements.h"
#include "timing.h"

static uint64_t scan(const uint64_t *table, long count) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < 16; i++)
    for (long k = i; k < count; k += 512) sum += table[k];
  return sum;
}

int main(void) {
  uint64_t *table = new_words(SIZE, FIRST), few[16] = {0}, sum;
  TIME(scan(few, 16), sum = scan(table, SIZE), sum);
}
