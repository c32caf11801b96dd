/* Overwrites all SIZE words of an array whose old contents are not zero. With CLAUSES it says so. */
#include "elements.h"
#include "timing.h"

enum { WARM_WORDS = 1 << 16 };

static void overwrite(long n, uint64_t *y) {
#ifdef CLAUSES
#pragma omp mapreduce for output(y[0:n])
#else
#pragma omp mapreduce for
#endif
  for (long i = 0; i < n; i++) y[i] = word(SECOND, i);
}

int main(void) {
  uint64_t *y = new_words(SIZE, FIRST);
  TIME(overwrite(WARM_WORDS, new_words(WARM_WORDS, FIRST)), overwrite(SIZE, y), sum_weighted(y, SIZE));
}
