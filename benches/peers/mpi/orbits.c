/* Each rank moves its bodies, and then all ranks gather all positions. */
#include "stepping.h"
#include "world.h"

static double *old, *current;

static void step(double *velocity) {
  int starts[ranks], lengths[ranks];
  blocks(SIZE, 3, starts, lengths);
  for (long i = starts[rank] / 3; i < (starts[rank] + lengths[rank]) / 3; i++) orbit(i, current, old, velocity);
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, old, lengths, starts, MPI_DOUBLE, WORLD);
  SWAP(old, current);
}

int main(void) {
  join_world();
  double *velocity = NEW(double, 3 * SIZE);
  old = NEW(double, 3 * SIZE), current = NEW(double, 3 * SIZE);
  for (long k = 0; k < 3 * SIZE; k++) current[k] = scattered(k);
  TIME_ON_ROOT(step(velocity), step(velocity), print_reals(seconds, current, 3 * SIZE));
  MPI_Finalize();
}
