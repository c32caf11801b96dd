/* Work that a compiler can neither shorten nor vectorise, and whose result looks random. */
#include <stdint.h>

static inline uint64_t churn(uint64_t x, int steps) {
  for (int step = 0; step < steps; step++) {
    x = x * 6364136223846793005 + 1442695040888963407;
    x ^= x >> 29;
  }
  return x;
}
