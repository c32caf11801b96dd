/* Each iteration updates its own element from its own input, in arrays of SIZE words. With CLAUSES it says so. */
#include "elements.h"
#include "timing.h"

enum { WARM_WORDS = 1 << 16 };

static void update(long n, const uint64_t *x, uint64_t *y) {
#ifdef CLAUSES
#pragma omp mapreduce for input(x[0:n], y[0:n]) output(y[0:n])
#else
#pragma omp mapreduce for
#endif
  for (long i = 0; i < n; i++) y[i] += 3 * x[i];
}

int main(void) {
  uint64_t *x = new_words(SIZE, FIRST), *y = new_words(SIZE, SECOND);
  uint64_t *warm_x = new_words(WARM_WORDS, FIRST), *warm_y = new_words(WARM_WORDS, SECOND);
  TIME(update(WARM_WORDS, warm_x, warm_y), update(SIZE, x, y), sum_weighted(y, SIZE));
}
