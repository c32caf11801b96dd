/* The running maximum lets a thread skip every candidate after its first, which takes SIZE steps. */
#include "churn.h"
#include "timing.h"

enum { CANDIDATES = 100 };

static long search(void) {
  long best = 0;
#pragma omp mapreduce for reduction(max : best)
  for (long i = 0; i < CANDIDATES; i++) {
    long bound = CANDIDATES - i;
    if (bound <= best) continue;
    if (churn(i, SIZE) != 1) best = bound;
  }
  return best;
}

int main(void) {
  long best;
  TIME(, best = search(), best);
}
