/* SIZE random look-ups in a table of 128 MiB, without clauses. With COLD, the table changes after the warm-up. */
#include "elements.h"
#include "timing.h"

enum { BITS = 24, ENTRIES = 1 << BITS };

static inline uint64_t slot(uint64_t i) {
  i *= FIRST;
  return (i ^ i >> 32) * SECOND >> (64 - BITS);
}

static uint64_t look_up(const uint64_t *table, long count) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < count; i++) sum += table[slot(i)];
  return sum;
}

int main(void) {
  uint64_t *table = new_words(ENTRIES, FIRST), sum;
  look_up(table, SIZE / 8);
#ifdef COLD
  fill_words(table, ENTRIES, SECOND);
#endif
  TIME(, sum = look_up(table, SIZE), sum);
}
