/* Of SIZE tours, the best so far is copied in a critical block. */
#include "churn.h"
#include "elements.h"
#include "timing.h"

enum { CITIES = 1000 };

static int best_tour[CITIES];

static uint64_t search(long tours) {
  uint64_t best = 0;
#pragma omp mapreduce for
  for (long i = 0; i < tours; i++) {
    int tour[CITIES];
    uint64_t score = i;
    for (int stop = 0; stop < CITIES; stop++) {
      score = churn(score, 1);
      tour[stop] = score % CITIES;
    }
#pragma omp critical
    if (score > best) {
      best = score;
      memcpy(best_tour, tour, sizeof tour);
    }
  }
  return best;
}

static uint64_t with_best_tour(uint64_t sum) {
  for (int stop = 0; stop < CITIES; stop++) sum += weighted(best_tour[stop], stop);
  return sum;
}

int main(void) {
  uint64_t best;
  TIME(, best = search(SIZE), with_best_tour(best));
}
