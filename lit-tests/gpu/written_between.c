// What one region writes, on the GPU or on the CPU, the next must not read from an old copy on the device.
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program > %t.wanted
// RUN: %on_gpu %t/program | diff - %t.wanted
// RUN: %stats %t.stats '(variants == ["nvptx64"]) == (index % 3 != 2)'
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  for (int round = 0; round < 4; round++) {
    long n = 60000 + 9000 * round, changes = 0;
    unsigned *a = malloc(n * sizeof *a), *b = calloc(n, sizeof *b), hash = 0;
    for (long i = 0; i < n; i++) a[i] = i + round;
    for (int step = 0; step < 3; step++) {
#pragma omp mapreduce for
      for (long i = 1; i < n - 1; i++) b[i] = a[i - 1] + 3 * a[i + 1];
#pragma omp mapreduce for
      for (long i = 1; i < n - 1; i++) a[i] = b[i - 1] ^ b[i + 1];
#pragma omp mapreduce for
      for (long i = 0; i < n; i += 20000) {
        a[i]++;
#pragma omp atomic
        changes++;
      }
    }
    for (long i = 0; i < n; i++) hash = hash * 31 + a[i];
    printf("%x %ld\n", hash, changes);
    free(a), free(b);
  }
}
