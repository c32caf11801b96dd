/* Searches SIZE sequences for the first of them. Each thread works out its own share from its number. */
#include "alignment.h"
#include "timing.h"
#include <omp.h>

static void search(const struct sequence *database, long count, int *scores) {
#pragma omp mapreduce
  {
    long thread = omp_get_thread_num(), team = omp_get_num_threads();
    for (long i = count * thread / team; i < count * (thread + 1) / team; i++)
      scores[i] = align(database[0], database[i]);
  }
}

int main(void) {
  struct sequence *database = malloc(SIZE * sizeof *database);
  int *scores = calloc(SIZE, sizeof *scores);
  make_similarity();
  make_sequences(database);
  TIME(search(database, WARM_COUNT, scores), search(database, SIZE, scores), checksum(scores, SIZE));
}
