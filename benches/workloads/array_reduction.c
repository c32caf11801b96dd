/* A reduction that is large beside its loop, which is entered SIZE times. */
#include "churn.h"
#include "timing.h"

enum { BINS = 50000, SAMPLES = 20000 };

static double bins[BINS];

static void count(int entries) {
  for (int entry = 0; entry < entries; entry++) {
#pragma omp mapreduce for reduction(+ : bins)
    for (long i = 0; i < SAMPLES; i++) bins[churn(i + entry, 2) % BINS] += 1;
  }
}

int main(void) { TIME_REALS(, count(SIZE), bins, BINS); }
