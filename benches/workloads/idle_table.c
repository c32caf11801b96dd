/* Workers read a table of SIZE words whole in the warm-up, and then only a few words of it at each entry. */
#include "elements.h"
#include "timing.h"

static uint64_t sample(const uint64_t *table, long count) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < count; i++) sum += table[i * (SIZE / count)];
  return sum;
}

int main(void) {
  uint64_t *table = new_words(SIZE, FIRST), sum = 0;
  TIME(sample(table, SIZE / 512), sum += sample(table, 16), sum);
}
