// RUN: %like_openmp %s -latomic --levels=-O0,-O1,-O3
// Every built-in operator, a section whose length is known only at run time, and a declared reduction.
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>

struct best { long score; int index; };
static struct best better(struct best a, struct best b) {
  return b.score > a.score || (b.score == a.score && b.index < a.index) ? b : a;
}
#pragma omp declare reduction(better : struct best : omp_out = better(omp_out, omp_in)) \
    initializer(omp_priv = (struct best){-1, -1})

int main(int argc, char **argv) {
  int bins = 10 + argc, low = 1 << 30, all = 1, any = 0;
  unsigned bits_and = ~0u, bits_or = 0, bits_xor = 0;
  unsigned long product = 3;
  float high = -1;
  double complex z = 1;
  long *histogram = calloc(bins, sizeof *histogram);
  struct best top = {-1, -1};
  histogram[2] = 100;

#pragma omp mapreduce for reduction(min:low) reduction(max:high) reduction(&&:all) reduction(||:any) \
    reduction(&:bits_and) reduction(|:bits_or) reduction(^:bits_xor) reduction(*:product) \
    reduction(+:z, histogram[0:bins]) reduction(better:top)
  for (int i = 0; i < 20000; i++) {
    int v = (i * 7919 + 13) % 10007;
    if (v < low) low = v;
    if (v > high) high = v;
    all = all && v >= 0;
    any = any || v == 5000;
    bits_and &= v | 0x10000;
    bits_or |= v;
    bits_xor ^= v;
    product *= 2 * v + 1;
    z += v + 2.0 * I;
    histogram[v % bins]++;
    top = better(top, (struct best){v, i});
  }
  printf("%d %.0f %d %d %x %x %x %lx %.0f %.0f %ld@%d\n", low, high, all, any, bits_and, bits_or,
         bits_xor, product, creal(z), cimag(z), top.score, top.index);
  for (int b = 0; b < bins; b++) printf("%ld\n", histogram[b]);
}
