// A read through a pointer that was kept as numbers must still be held against the `atomic` before it.
// RUN: %like_openmp %s --falls-back OMR306 -DHALVES
// RUN: %like_openmp %s --falls-back OMR206
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct {
  uint32_t low, high;
} handles[64];
typedef struct {
  int tag;
  double bits;
} Boxed;
int counts[64], others[64], seen[64];

int main(void) {
  for (int i = 0; i < 64; i++) handles[i].low = (uintptr_t)&counts[i], handles[i].high = (uintptr_t)&counts[i] >> 32;
#pragma omp mapreduce for
  for (int i = 0; i < 64; i++) {
#pragma omp atomic
    counts[i] += i;
    int *choices[2] = {&others[i], &others[i]};
#ifdef HALVES
    uint64_t whole = (uint64_t)handles[i].high << 32 | handles[i].low;
    memcpy(&choices[1], &whole, 8);
#else
    Boxed from[2], to[2];
    int *count = &counts[i];
    memcpy(&from[0].bits, &count, 8), memcpy(&from[1].bits, &count, 8);
    to[i & 1].bits = from[i >> 1 & 1].bits;
    memcpy(&choices[1], &to[i & 1].bits, 8);
#endif
    seen[i] = *choices[i & 1];
  }
  for (int i = 0; i < 64; i++) printf("%d\n", seen[i]);
}
