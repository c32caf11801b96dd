// Mappers use the CPU's square root, as clang's own code does.
// RUN: omr-cc -O2 -c %s -o %t.o && rm -rf %t && omr inspect %t.o --extract %t
// RUN: llvm-objdump -d %t/*mapper.x86-64-v3.o | grep vsqrts
#include <math.h>

void roots(float *y, int n) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) y[i] = sqrtf(y[i]);
}
