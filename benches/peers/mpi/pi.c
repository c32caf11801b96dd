#include "pi.h"
#include "world.h"

static long count_hits(int batches) {
  long own = 0, hits = 0;
  for (int batch = block_start(batches, rank), end = block_start(batches, rank + 1); batch < end; batch++)
    own += hits_in(batch);
  MPI_Reduce(&own, &hits, 1, MPI_LONG, MPI_SUM, 0, WORLD);
  return hits;
}

int main(void) {
  double hits;
  join_world();
  TIME_ON_ROOT(count_hits(WARM_BATCHES), hits = count_hits(SIZE), print_reals(seconds, &hits, 1));
  MPI_Finalize();
}
