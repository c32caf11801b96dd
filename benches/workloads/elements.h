/* Input of which no two blocks are equal, so that neither a store nor a link can save itself the work.
 * references.py has the same formulas. */
#include <stdint.h>
#include <stdlib.h>

#define FIRST 0x9e3779b97f4a7c15
#define SECOND 0xd1342543de82ef95

static inline uint64_t word(uint64_t seed, long i) { return seed * (i + 1); }

/* Whole numbers below 4096, whose sums of products are exact in any order. */
static inline double real(uint64_t seed, long i) { return word(seed, i) >> 52; }

/* A checksum is the sum of these, so it notices an element in the wrong place. */
static inline uint64_t weighted(uint64_t element, long i) { return element * (i + 1); }

static inline uint64_t *fill_words(uint64_t *words, long count, uint64_t seed) {
  for (long i = 0; i < count; i++) words[i] = word(seed, i);
  return words;
}

static inline uint64_t *new_words(long count, uint64_t seed) {
  return fill_words(malloc(count * sizeof(uint64_t)), count, seed);
}

static inline uint64_t sum_weighted(const uint64_t *words, long count) {
  uint64_t sum = 0;
  for (long i = 0; i < count; i++) sum += weighted(words[i], i);
  return sum;
}
