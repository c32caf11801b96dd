// RUN: %like_openmp %s --levels=-O2 -DHALVES=uintptr_t
// RUN: %like_openmp %s --levels=-O2 -DHALVES=Pointer
// RUN: %like_openmp %s --levels=-O2 -DHALVES=Pointer -DSTORED_APART
// RUN: %like_openmp %s --levels=-O2 -DHALVES=Pointer -DSTORED_APART -DREAD_IN_BLOCK --falls-back OMR206
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR206
// A deferred block must find the task's arrays through these pointers, or the region must stay.
#include <cstdint>
#include <cstdio>
#include <iterator>

using Pointer = const long *;
struct FromOne {
  Pointer elements;
};
long total, seen[64], next;

static long sum(const FromOne *views, int count) {
  return count ? sum(views + 1, count - 1) * 3 + views->elements[1] + views->elements[2] : 0;
}

int main(int count, char **) {
#pragma omp mapreduce for
  for (int i = 0; i < 64; i++) {
    long values[2] = {i * 3, i * 5};
#ifdef HALVES
    union {
      HALVES whole;
      uint32_t halves[2];
    } split[2];
    union {
      uint64_t bits;
      Pointer pointer;
      uint32_t halves[2];
    } joined[2];
    split[count - 1].whole = (HALVES)values;
    uint32_t low = split[count / 2].halves[0], high = split[count / 2].halves[1];
#ifdef STORED_APART
    if (low | high) joined[count - 1].halves[0] = low, joined[count - 1].halves[1] = high;
#else
    joined[count - 1].bits = (uint64_t)high << 32 | low;
#endif
#ifdef READ_IN_BLOCK
#define pointer joined[next / 99].pointer
#else
    Pointer pointer = joined[count / 3].pointer;
#endif
#pragma omp critical
    seen[next++] = pointer[i & 1];
#else
    FromOne views[2] = {{std::prev(&values[0], 1)}, {std::prev(&values[0], 1)}};
#pragma omp critical
    total += sum(views, count + 1);
#endif
  }
  for (long value : seen) total += value;
  printf("%ld\n", total);
}
