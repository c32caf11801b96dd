// A task copies its own ranges, unchanged input stays on the device, and what does not fit is split.
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program 4 > %t.wanted

// Each array has 32 MiB. The input goes once, and then the block that changed. The output goes and returns in each entry.
// RUN: %on_gpu %t/program 4 | diff - %t.wanted
// RUN: %totals '5 * 32 <= sent / 2**20 < 5.05 * 32' 'received / 2**20 < 4.02 * 32'

// One task is cut into pieces, and the next is copied while one runs.
// RUN: %on_gpu env OMR_TASKS=1 %t/program 4 | diff - %t.wanted
// RUN: %totals 'overlapped > sent / 2'

// RUN: %on_gpu env DOUBLE_MEMORY=6000 OMR_VARIANT=nvptx64 OMR_TASKS=2 %t/program 4 | diff - %t.wanted
// RUN: %totals 'refused > 0' 'launched > 40'

// The input fits, but leaves no room for the output.
// RUN: %on_gpu env DOUBLE_MEMORY=32769 OMR_VARIANT=nvptx64 OMR_TASKS=2 %t/program 4 | diff - %t.wanted
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  long n = 1 << 22, *in = malloc(n * sizeof *in), *out = malloc(n * sizeof *out);
  for (long i = 0; i < n; i++) in[i] = out[i] = i;
  for (int round = 0; round < atoi(arguments[1]); round++) {
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) out[i] = out[i] * 3 + in[i];
    in[n / 2 + round] = -round;
  }
  unsigned long hash = 0;
  for (long i = 0; i < n; i++) hash = hash * 31 + out[i];
  printf("%lx\n", hash);
}
