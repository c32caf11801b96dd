// Whatever goes wrong on the GPU, the work moves to the CPU with one warning, and each iteration counts once.
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program > %t.wanted
// DEFINE: %{warns} = 2> %t.errors | diff - %t.wanted && test $(wc -l < %t.errors) = 1 && grep 'warning: the work runs on the CPU: .*OMR313' %t.errors | grep

// RUN: %on_workers env OMR_DEVICE=gpu CUDA_VISIBLE_DEVICES= %t/program %{warns} 'no NVIDIA driver\|finds no GPU'
// RUN: %stats %t.stats 'variants == ["x86-64"]' 'fallback is None'
// RUN: env OMR_DEVICE=gpu %t/program %{warns} 'set OMR_ENGINE=processes'
// RUN: %on_gpu env DOUBLE_FAIL='cuInit 1 100' %t/program %{warns} 'finds no GPU (CUDA error 100)'
// RUN: %on_gpu env DOUBLE_FAIL='cuModuleLoadData 1 218' %t/program %{warns} 'CUDA error 218'
// RUN: %on_gpu env DOUBLE_MEMORY=64 %t/program %{warns} 'does not fit'
// RUN: %on_gpu env DOUBLE_CORRUPT=1 %t/program %{warns} 'in a sample, `counts` differs'
// RUN: %stats %t.stats 'variants == ["x86-64"]'
// RUN: %on_gpu %t/program short %{warns} 'touches `table` outside the part that was copied'
// RUN: %stats %t.stats 'index > 0 or sorted(variants) == ["nvptx64", "x86-64"]'
// RUN: for call in cuLaunchKernel cuStreamSynchronize cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2; do for n in 1 5 14; do \
// RUN:   %on_gpu env DOUBLE_FAIL="$call $n 719" %t/program %{warns} 'CUDA error 719' || exit; done; done

// Memory that runs out once costs nothing.
// RUN: for call in cuMemAlloc_v2 cuMemHostAlloc cuLaunchKernel; do for n in 1 2 3 4; do \
// RUN:   %on_gpu env DOUBLE_FAIL="$call $n 2" OMR_VARIANT=nvptx64 %t/program | diff - %t.wanted || exit; done; done

// RUN: %on_gpu not --crash %t/program failing 2>&1 | FileCheck %s --check-prefix=ASSERT
// ASSERT: Assertion `i != stop' failed
// RUN: %on_gpu env OMR_VARIANT=nvptx64 not %t/program short 2>&1 | FileCheck %s --check-prefix=FORCED
// FORCED: error: {{.*}}OMR_VARIANT is nvptx64, but an iteration touches `table` outside

// A node with a GPU and one without share a job.
// RUN: printf 'gpu\ncpu\n' > %t.hosts && env OMR_ENGINE=off %t/program long > %t.wanted
// RUN: %on_nodes %t/run %t/program long %{warns} 'no NVIDIA driver\|finds no GPU'
// RUN: %stats %t.stats 'any(sorted(entry["variants"]) == ["nvptx64", "x86-64"] for entry in entries)'
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
  const char *mode = count > 1 ? arguments[1] : "";
  long n = 100000, named = strcmp(mode, "short") ? n : n / 2, stop = strcmp(mode, "failing") ? -1 : n - 9, sum = 0;
  long *table = malloc(n * sizeof *table), *places = malloc(n * sizeof *places), *counts = calloc(n, sizeof *counts);
  for (long i = 0; i < n; i++) table[i] = i * i, places[i] = i;
  for (int round = 0; round < (strcmp(mode, "long") ? 2 : 100); round++) {
#pragma omp mapreduce for input(table[0:named]) reduction(+ : sum)
    for (long i = 0; i < n; i++) {
      assert(i != stop);
      sum += counts[i] += table[places[i]] % 1000 + 1;
    }
  }
  unsigned long hash = 0;
  for (long i = 0; i < n; i++) hash = hash * 31 + counts[i];
  printf("%ld %lx\n", sum, hash);
}
