/* A grid that is cut into a slab of layers for each rank. Each rank allocates the whole, and touches only its slab and halo. */
#include "stepping.h"
#include "world.h"

static int first, end;

/* Sends the slab's outer layers to the neighbours, and receives theirs. */
static inline void exchange(void *grid, long layer_bytes) {
  char *bytes = grid;
  int below = rank ? rank - 1 : MPI_PROC_NULL, above = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  MPI_Request requests[4];
  MPI_Irecv(bytes + (first - 1) * layer_bytes, layer_bytes, MPI_BYTE, below, 0, WORLD, requests);
  MPI_Irecv(bytes + end * layer_bytes, layer_bytes, MPI_BYTE, above, 0, WORLD, requests + 1);
  MPI_Isend(bytes + first * layer_bytes, layer_bytes, MPI_BYTE, below, 0, WORLD, requests + 2);
  MPI_Isend(bytes + (end - 1) * layer_bytes, layer_bytes, MPI_BYTE, above, 0, WORLD, requests + 3);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static inline void take_slab(void) {
  join_world();
  first = block_start(SIZE, rank), end = block_start(SIZE, rank + 1);
}

/* Runs a stencil whose outermost layers stay as they are. */
static inline void run_stencil(long layer, void update(float *, const float *)) {
  take_slab();
  float *old = NEW(float, SIZE * layer), *current = NEW(float, SIZE * layer);
  for (long k = first * layer; k < end * layer; k++) old[k] = current[k] = noise(k);
  unsigned long sum;
#define STEP                                                                                                      \
  ({                                                                                                              \
    exchange(current, layer * sizeof(float));                                                                     \
    for (long i = first + !first; i < end - (end == SIZE); i++) update(old + i * layer, current + i * layer);     \
    SWAP(old, current);                                                                                           \
  })
  MEASURE(STEP, STEP, sum = bits_of(current + first * layer, (end - first) * layer),
          MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UNSIGNED_LONG, MPI_SUM, WORLD), rank ? (void)0 : print_whole(seconds, sum));
  MPI_Finalize();
}
