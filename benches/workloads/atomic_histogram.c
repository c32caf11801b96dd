/* Atomic updates put SIZE samples into a quarter as many bins. They count them, or with WEIGHTS add their weights. */
#include "churn.h"
#include "elements.h"
#include "timing.h"

enum { BINS = SIZE / 4 };

static uint32_t *new_keys(void) {
  uint32_t *keys = malloc(SIZE * sizeof *keys);
  for (long i = 0; i < SIZE; i++) keys[i] = churn(i, 2) % BINS;
  return keys;
}

#ifdef WEIGHTS
static void add_weights(const uint32_t *keys, const double *weights, long count, double *bins) {
#pragma omp mapreduce for
  for (long i = 0; i < count; i++) {
#pragma omp atomic
    bins[keys[i]] += weights[i];
  }
}

int main(void) {
  uint32_t *keys = new_keys();
  double *weights = malloc(SIZE * sizeof *weights), *bins = calloc(BINS, sizeof *bins);
  for (long i = 0; i < SIZE; i++) weights[i] = real(FIRST, i);
  TIME_REALS(, add_weights(keys, weights, SIZE, bins), bins, BINS);
}
#else
static void count_keys(const uint32_t *keys, long count, uint64_t *bins) {
#pragma omp mapreduce for
  for (long i = 0; i < count; i++) {
#pragma omp atomic
    bins[keys[i]]++;
  }
}

int main(void) {
  uint32_t *keys = new_keys();
  uint64_t *bins = calloc(BINS, sizeof *bins);
  TIME(, count_keys(keys, SIZE, bins), sum_weighted(bins, BINS));
}
#endif
