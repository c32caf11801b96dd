// A node uses all its GPUs, whether one worker has them or several share them. Neighbouring tasks write to one page.
// REQUIRES: two-cpus
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program > %t.wanted
// RUN: for workers in 1 2; do \
// RUN:   %on_gpu env OMR_WORKERS=$workers DOUBLE_DEVICES=2 OMR_VARIANT=nvptx64 %t/program | diff - %t.wanted && \
// RUN:   %totals 'on_first > 0' 'on_others > 0' || exit; done

// When one fails, the work of both moves to the CPU, and each iteration counts once.
// RUN: for n in 3 6 9; do \
// RUN:   %on_gpu env DOUBLE_DEVICES=2 DOUBLE_FAIL="cuLaunchKernel $n 719" %t/program 2> %t.errors | diff - %t.wanted && \
// RUN:   grep -q 'CUDA error 719' %t.errors || exit; done
#include <stdio.h>

enum { N = 300007 };
unsigned counts[N];

int main(void) {
  for (int round = 1; round <= 8; round++) {
#pragma omp mapreduce for
    for (int i = 0; i < N; i++) counts[i] = counts[i] * 3 + i % 7 + round;
  }
  unsigned long hash = 0;
  for (int i = 0; i < N; i++) hash = hash * 31 + counts[i];
  printf("%lu\n", hash);
}
