/* Monte Carlo pi in SIZE batches. Each sample is a hash of its number, so the result does not depend on the split. */
#include <stdint.h>

#ifndef SIZE
#define SIZE 100000
#endif

enum { WARM_BATCHES = 1000 };

static inline uint32_t mix(uint32_t x) {
  x = (x ^ x >> 16) * 0x21f0aaadu;
  x = (x ^ x >> 15) * 0x735a2d97u;
  return x ^ x >> 15;
}

static inline int hits_in(int batch) {
  uint32_t key = mix(batch);
  int inside = 0;
  for (uint32_t k = 0; k < 1 << 16; k++) {
    float x = (int32_t)(mix(key + 2 * k) >> 8) * 0x1p-24f, y = (int32_t)(mix(key + 2 * k + 1) >> 8) * 0x1p-24f;
    inside += x * x + y * y < 1;
  }
  return inside;
}
