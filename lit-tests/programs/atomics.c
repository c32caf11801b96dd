// RUN: %like_openmp %s
// Every width and operator, beside plain writes.
#include <stdio.h>
#include <stdlib.h>

struct cluster { int count; long total; double weight; };

int main(void) {
  enum { N = 20000 };
  struct cluster *clusters = calloc(7, sizeof *clusters);
  int *out = malloc(N * sizeof *out), down = 5, last = 0, high = -9;
  unsigned char small = 1;
  short medium = -3;
  unsigned long product = 3, bits = 0;
  float single = 0.5f;
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < N; i++) {
    out[i] = i * i % 1001;
#pragma omp atomic
    clusters[i % 7].count++;
#pragma omp atomic
    clusters[i % 7].total += out[i];
#pragma omp atomic
    clusters[i % 7].weight -= 0.25 * out[i];
#pragma omp atomic
    down -= 3;
#pragma omp atomic
    small += i;
#pragma omp atomic
    medium ^= i;
#pragma omp atomic
    product *= 2 * i + 1;
#pragma omp atomic
    bits |= 1ul << i % 50;
#pragma omp atomic
    single += 0.5 * (i % 3);
#pragma omp atomic compare
    if (high < out[i]) { high = out[i]; }
#pragma omp atomic write
    last = i;
  }
  printf("%d %ld %.2f %d %d %d %lx %lx %.1f %d %d\n", clusters[3].count, clusters[4].total, clusters[5].weight, down,
         small, medium, product, bits, single, high, last);
}
