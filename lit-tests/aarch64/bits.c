// Where the two CPUs differ by habit, an aarch64 worker follows the host.
// RUN: %like_openmp --variant aarch64 %s -frounding-math
// RUN: %like_openmp --variant aarch64 %s --levels=-O3
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 3000 };
struct wide { double parts[5]; char tag; };
struct pair { float x, y; };
static double results[N][4];

__attribute__((noinline)) static struct wide scaled(struct wide value, struct pair by) {
  for (int k = 0; k < 5; k++) value.parts[k] = value.parts[k] * by.x + by.y;
  return value;
}
static double third(double x) { return x / 3; }
static double (*volatile functions[])(double) = {third, sqrt};

int main(void) {
  const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD};
  for (int mode = 0; mode < 3; mode++) {
    fesetround(modes[mode]);
#pragma omp mapreduce for
    for (int i = 0; i < N; i++) {
      struct wide *value = malloc(sizeof *value);
      *value = scaled((struct wide){{1, 2, 3, 4, i}, i}, (struct pair){0.125f, i});
      results[i][0] = value->parts[4] / (i + 7) + value->tag;
      results[i][1] = functions[i % 2](i);
      results[i][2] = (double)((unsigned __int128)-i / (i + 3) >> 70);
      free(value);
    }
    fesetround(FE_TONEAREST);
    unsigned long hash = 0;
    for (size_t i = 0; i < sizeof results; i++) hash = hash * 31 + ((unsigned char *)results)[i];
    printf("%lx\n", hash);
  }
}
