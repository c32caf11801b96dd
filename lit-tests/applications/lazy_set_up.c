// RUN: %like_openmp %s --at-home 1
// Set-up that the program guards by hand costs one task at home.
#include <stdbool.h>
#include <stdio.h>

static int square(int n) {
  static bool is_ready;
  static int table[64];
  if (!is_ready) {
    for (int k = 0; k < 64; k++) table[k] = k * k;
    is_ready = true;
  }
  return table[n % 64];
}

int main(void) {
  int out[300], sum = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 300; i++) out[i] = square(i);
  for (int i = 0; i < 300; i++) sum += out[i];
  printf("%d\n", sum);
}
