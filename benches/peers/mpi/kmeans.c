/* Each rank has its points, and all ranks move the centres. */
#include "stepping.h"
#include "world.h"

static void step(long count, const double *points, int *nearest, double *centres) {
  double sums[SUMS] = {0};
  for (long i = 0; i < count; i++) nearest[i] = join_nearest(points + i * DIMENSIONS, centres, sums);
  MPI_Allreduce(MPI_IN_PLACE, sums, SUMS, MPI_DOUBLE, MPI_SUM, WORLD);
  move_centres(centres, sums);
}

int main(void) {
  join_world();
  long first = block_start(SIZE, rank), count = block_start(SIZE, rank + 1) - first;
  double *points = NEW(double, count * DIMENSIONS), centres[CENTRES * DIMENSIONS];
  int *nearest = NEW(int, count);
  for (long k = 0; k < count * DIMENSIONS; k++) points[k] = scattered(first * DIMENSIONS + k);
  for (int k = 0; k < CENTRES * DIMENSIONS; k++) centres[k] = scattered(k);
  TIME_ON_ROOT(step(count, points, nearest, centres), step(count, points, nearest, centres),
               print_reals(seconds, centres, CENTRES * DIMENSIONS));
  MPI_Finalize();
}
