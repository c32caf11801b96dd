/* Rank 0 holds the input before the clock starts and the result when it stops, as the host does. All ranks compute. */
#include "timing.h"
#include <mpi.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

static int rank, ranks;

static void join_world(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
}

/* Where a rank's block of `count` things starts. */
static inline int block_start(long count, int of_rank) { return count * of_rank / ranks; }

/* The blocks of all ranks, for things of `width` elements each. */
static inline void blocks(long count, int width, int *starts, int *lengths) {
  for (int r = 0; r < ranks; r++) {
    starts[r] = block_start(count, r) * width;
    lengths[r] = block_start(count, r + 1) * width - starts[r];
  }
}

#define TIME_ON_ROOT(warm_up, measured, print) MEASURE(warm_up; MPI_Barrier(WORLD), measured, if (rank == 0) print)
