// RUN: %like_openmp %s --levels=-O2
// Deferred updates and blocks exclude the program's other threads, as the originals would.
#include <stdio.h>

long bins[2048], guarded, flipped[2048];

static void tagged(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 2048; i++) {
#pragma omp atomic
    bins[i]++;
#pragma omp atomic
    flipped[i] = 6 - flipped[i];
#pragma omp critical(tally)
    if (guarded >= 0) guarded++;
  }
}

int main(void) {
  long sum = 0, odd = 0;
#pragma omp parallel for schedule(dynamic)
  for (int round = 0; round < 20; round++) {
    tagged();
    for (int i = 0; i < 21 * 2048; i++) {
#pragma omp atomic
      bins[i % 2048]++;
#pragma omp atomic
      flipped[i % 2048] = 6 - flipped[i % 2048];
#pragma omp critical(tally)
      guarded++;
    }
  }
  for (int i = 0; i < 2048; i++) { sum += bins[i]; odd += flipped[i]; }
  printf("%ld %ld %ld\n", sum, odd, guarded);
}
