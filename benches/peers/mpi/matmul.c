/* Each rank gets its rows of a and all of b. The author knows that c starts as zeros, so it only travels back. */
#include "matmul.h"
#include "world.h"

static void multiply(int n, double *a, double *b, double *c) {
  int starts[ranks], lengths[ranks];
  blocks(n / TILE, TILE * n, starts, lengths);
  void *own_a = rank ? a + starts[rank] : MPI_IN_PLACE, *own_c = rank ? c + starts[rank] : MPI_IN_PLACE;
  MPI_Scatterv(a, lengths, starts, MPI_DOUBLE, own_a, lengths[rank], MPI_DOUBLE, 0, WORLD);
  MPI_Bcast(b, n * n, MPI_DOUBLE, 0, WORLD);
  for (int rows = starts[rank] / n, end = rows + lengths[rank] / n; rows < end; rows += TILE)
    multiply_rows(rows, n, a, b, c);
  MPI_Gatherv(own_c, lengths[rank], MPI_DOUBLE, c, lengths, starts, MPI_DOUBLE, 0, WORLD);
}

int main(void) {
  double *a = matrix(), *b = matrix(), *c = matrix();
  join_world();
  if (rank == 0) fill(a, 3), fill(b, 4);
  multiply(SIZE, a, b, c);
  memset(c, 0, ELEMENTS * sizeof *c);
  TIME_ON_ROOT(if (rank == 0) (fill(a, 1), fill(b, 2)), multiply(SIZE, a, b, c), print_reals(seconds, c, ELEMENTS));
  MPI_Finalize();
}
