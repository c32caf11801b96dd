/* A map clause does not follow pointers, so the sequences are packed into one array first. */
#include "alignment.h"
#include "timing.h"

#pragma omp declare target(similarity)

static void align_all(const struct sequence *sequences, int count, int *scores) {
  unsigned char letters[SIZE][LONGEST];
  int lengths[SIZE];
  for (int s = 0; s < count; s++) memcpy(letters[s], sequences[s].letters, lengths[s] = sequences[s].length);
#pragma omp target parallel for schedule(dynamic) map(to : letters[0:count], lengths[0:count]) \
    map(always, to : similarity) map(tofrom : scores[0:count * SIZE])
  for (int i = 0; i < count; i++)
    for (int j = i + 1; j < count; j++)
      scores[i * SIZE + j] = align((struct sequence){lengths[i], letters[i]}, (struct sequence){lengths[j], letters[j]});
}

int main(void) {
  struct sequence sequences[SIZE];
  int *scores = calloc(SIZE * SIZE, sizeof *scores);
  make_similarity();
  make_sequences(sequences);
  TIME(align_all(sequences, WARM_COUNT, scores), align_all(sequences, SIZE, scores), checksum(scores, SIZE * SIZE));
}
