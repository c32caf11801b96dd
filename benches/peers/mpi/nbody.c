#include "nbody.h"
#include "world.h"

static void accelerate(long n, double *position, double *mass, double *acceleration) {
  int starts[ranks], lengths[ranks];
  blocks(n, 3, starts, lengths);
  MPI_Bcast(position, 3 * n, MPI_DOUBLE, 0, WORLD);
  MPI_Bcast(mass, n, MPI_DOUBLE, 0, WORLD);
  for (long i = block_start(n, rank), end = block_start(n, rank + 1); i < end; i++)
    pull_on(i, n, position, mass, acceleration);
  void *own = rank ? acceleration + starts[rank] : MPI_IN_PLACE;
  MPI_Gatherv(own, lengths[rank], MPI_DOUBLE, acceleration, lengths, starts, MPI_DOUBLE, 0, WORLD);
}

int main(void) {
  double *position = per_body(3), *mass = per_body(1), *acceleration = per_body(3);
  join_world();
  if (rank == 0) place(position, mass, 1);
  accelerate(SIZE / 8, position, mass, acceleration);
  TIME_ON_ROOT(if (rank == 0) place(position, mass, 2), accelerate(SIZE, position, mass, acceleration),
               print_reals(seconds, acceleration, 3L * SIZE));
  MPI_Finalize();
}
