// In a time loop the arrays stay on the device, and come back when the CPU, a neighbour or the host needs them.
// DEFINE: %{in_steps} = %on_gpu env OMR_TASKS=3 OMR_RESIDENT=always OMR_CHECKPOINT=1000
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program > %t.wanted
// RUN: %{in_steps} %t/program | diff - %t.wanted
// RUN: %stats %t.stats 'resident == (index > 0)' 'replayed_entries == 0' '(variants == ["nvptx64"]) == (index != 40)'

// Each of 60 steps reads 8 MB and writes 4. Those go to the device or come back only at the start, for the CPU's region, and at the end.
// RUN: %totals 'sent < 80e6' 'received < 40e6' '8e6 < recalled < 40e6'

// Neighbours exchange edges, also with a checkpoint before each step.
// RUN: %{in_steps} OMR_WORKERS=3 %t/program | diff - %t.wanted
// RUN: %stats %t.stats 'resident == (index > 0)' 'replayed_entries == 0' 'entries[-1]["bytes_between_nodes"] > 0'
// RUN: %{in_steps} OMR_WORKERS=2 OMR_CHECKPOINT=0 %t/program | diff - %t.wanted

// What a failing GPU held is computed again. One that is too small gets pieces, and so do several.
// RUN: %{in_steps} DOUBLE_FAIL='cuMemcpyDtoH_v2 9 700' %t/program | diff - %t.wanted
// RUN: %stats %t.stats 'entries[40]["replayed_entries"] > 0'
// RUN: %{in_steps} DOUBLE_FAIL='cuLaunchKernel 200 700' %t/program | diff - %t.wanted
// RUN: %stats %t.stats 'any(entry["replayed_entries"] for entry in entries)'
// RUN: %{in_steps} DOUBLE_MEMORY=6000 %t/program | diff - %t.wanted
// RUN: %{in_steps} DOUBLE_DEVICES=2 %t/program | diff - %t.wanted

// A replay could not match what libdevice has rounded, so such a region's changes come home.
// RUN: %for_gpu -O2 -DROUNDED %s && %{in_steps} %t/program
// RUN: %stats %t.stats 'not resident or variants != ["nvptx64"]'
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef ROUNDED
enum { N = 50000, STEPS = 4 };
#define BEND(x) (unsigned)exp2((x) % 8)
#else
enum { N = 1000000, STEPS = 60 };
#define BEND(x) (x)
#endif

int main(void) {
  unsigned *from = malloc(N * sizeof *from), *to = calloc(N, sizeof *to), hash = 0;
  for (long i = 0; i < N; i++) from[i] = i * i;
  for (int step = 0; step < STEPS; step++) {
    unsigned long sum = 0;
    if (step == 40) {
#pragma omp mapreduce for
      for (long i = 0; i < N; i++) {
        from[i] += to[i] >> 3;
        if (i == 7) printf("on the CPU\n");
      }
    }
    if (step % 25 == 24) from[N / 3] += from[N / 5];
#pragma omp mapreduce for reduction(+ : sum)
    for (long i = 1; i < N - 1; i++) sum += to[i] += from[i - 1] + 3 * BEND(from[i]) + from[i + 1];
    printf("%lx\n", sum);
    unsigned *written = to;
    to = from, from = written;
  }
  for (long i = 0; i < N; i++) hash = hash * 31 + from[i] + to[i];
  printf("%x\n", hash);
}
