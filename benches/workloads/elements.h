/* Input for the workloads over datasets. No two blocks of it are equal, so a store cannot save itself the work.
 * references.py has the same formulas. */
#include <stdint.h>

#define FIRST 0x9e3779b97f4a7c15
#define SECOND 0xd1342543de82ef95

static inline uint64_t word(uint64_t seed, long i) { return seed * (i + 1); }

/* Whole numbers below 4096, whose sums of products are exact in any order. */
static inline double real(uint64_t seed, long i) { return word(seed, i) >> 52; }

/* A checksum is the sum of these, so it notices an element in the wrong place. */
static inline uint64_t weighted(uint64_t element, long i) { return element * (i + 1); }
