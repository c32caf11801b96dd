#include "pi.h"
#include "timing.h"

static long count_hits(int batches) {
  long hits = 0;
#pragma omp target parallel for reduction(+ : hits) map(tofrom : hits)
  for (int batch = 0; batch < batches; batch++) hits += hits_in(batch);
  return hits;
}

int main(void) {
  double hits;
  TIME_REALS(count_hits(WARM_BATCHES), hits = count_hits(SIZE), &hits, 1);
}
