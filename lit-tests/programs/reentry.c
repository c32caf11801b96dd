// RUN: %like_openmp %s
// Between entries the host changes single values and reuses addresses. No worker may see a stale byte.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
  enum { N = 200000 };
  unsigned long *in = calloc(N, sizeof *in), *out = calloc(N, sizeof *out), hash = 0;
  int fds[2];
  if (pipe(fds)) return 1;
  for (unsigned long step = 1; step <= 30; step++) {
    in[step * 6007 % N] += step;
    // The kernel changes memory too, and must still be able to.
    if (write(fds[1], &step, 8) != 8 || read(fds[0], &in[step * 911 % N], 8) != 8) return 2;
    if (step % 10 == 0) {
      free(out);
      out = calloc(N, sizeof *out);
    }
#pragma omp mapreduce for
    for (int i = 0; i < N; i++) out[i] += 3 * in[N - 1 - i] + in[(i + 1) % N] + step;

    unsigned long *swap = in;
    in = out;
    out = swap;
  }
  for (int i = 0; i < N; i++) hash = hash * 31 + in[i];
  printf("%lx\n", hash);
}
