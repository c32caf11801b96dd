/* All pairs of sequences: a triangular loop, so the load is uneven. */
#include "alignment.h"
#include "timing.h"

static void align_all(const struct sequence *sequences, int count, int *scores) {
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < count; i++)
    for (int j = i + 1; j < count; j++) scores[i * SIZE + j] = align(sequences[i], sequences[j]);
}

int main(void) {
  struct sequence sequences[SIZE];
  int *scores = calloc(SIZE * SIZE, sizeof *scores);
  make_similarity();
  make_sequences(sequences);
  TIME(align_all(sequences, WARM_COUNT, scores), align_all(sequences, SIZE, scores), checksum(scores, SIZE * SIZE));
}
