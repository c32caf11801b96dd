/* Rows of the triangle come from a shared counter with QUEUE, are dealt in turn with CYCLIC, and else go in blocks. */
#include "alignment.h"
#include "world.h"

static struct { int length; unsigned char letters[LONGEST]; } packed[SIZE];

static void share(struct sequence *sequences, int count) {
  for (int s = 0; rank == 0 && s < count; s++)
    memcpy(packed[s].letters, sequences[s].letters, packed[s].length = sequences[s].length);
  MPI_Bcast(packed, count * sizeof *packed, MPI_BYTE, 0, WORLD);
  for (int s = 0; rank != 0 && s < count; s++) sequences[s] = (struct sequence){packed[s].length, packed[s].letters};
}

static void align_row(int i, const struct sequence *sequences, int count, int *scores) {
  for (int j = i + 1; j < count; j++) scores[i * SIZE + j] = align(sequences[i], sequences[j]);
}

#ifdef QUEUE
static MPI_Win counter;
static int finished; /* the counter's value before this entry */

static int next_row(void) {
  int one = 1, taken;
  MPI_Fetch_and_op(&one, &taken, MPI_INT, 0, 0, MPI_SUM, counter);
  MPI_Win_flush(0, counter);
  return taken - finished;
}
#endif

static void align_all(struct sequence *sequences, int count, int *scores) {
  share(sequences, count);
#ifdef QUEUE
  MPI_Win_lock_all(MPI_MODE_NOCHECK, counter);
  for (int i; (i = next_row()) < count;) align_row(i, sequences, count, scores);
  MPI_Win_unlock_all(counter);
  finished += count + ranks;
#elif defined(CYCLIC)
  for (int i = rank; i < count; i += ranks) align_row(i, sequences, count, scores);
#else
  for (int i = block_start(count, rank); i < block_start(count, rank + 1); i++) align_row(i, sequences, count, scores);
#endif
  MPI_Reduce(rank ? scores : MPI_IN_PLACE, scores, count * SIZE, MPI_INT, MPI_MAX, 0, WORLD);
}

int main(void) {
  struct sequence sequences[SIZE];
  int *scores = calloc(SIZE * SIZE, sizeof *scores);
  join_world();
  make_similarity();
  if (rank == 0) make_sequences(sequences);
#ifdef QUEUE
  int *value;
  MPI_Win_allocate(sizeof *value, sizeof *value, MPI_INFO_NULL, WORLD, &value, &counter);
  *value = 0;
  MPI_Barrier(WORLD);
#endif
  TIME_ON_ROOT(align_all(sequences, WARM_COUNT, scores), align_all(sequences, SIZE, scores),
               print_whole(seconds, checksum(scores, SIZE * SIZE)));
#ifdef QUEUE
  MPI_Win_free(&counter);
#endif
  MPI_Finalize();
}
