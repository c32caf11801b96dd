// Offsets and trip counts past 2^32, touched so sparsely that one mapping per block would exceed the kernel's limit.
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers env OMR_WORKERS=1 %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and retries == 0'
// CHECK: 12 9 5000000000
#include <stdio.h>
#include <sys/mman.h>

int main(void) {
  const long bytes = 5L << 30, stride = 128 << 10;
  char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  long sum = 0, count = 0;
  data[stride] = 5;
  data[bytes - stride] = 7;
#pragma omp mapreduce for reduction(+:sum)
  for (long at = 0; at < bytes; at += stride) {
    sum += data[at];
    if (at == bytes - stride) data[at + 1] = 9;
  }
#pragma omp mapreduce for reduction(+:count)
  for (long i = 0; i < 5000000000; i++) count++;
  printf("%ld %d %ld\n", sum, data[bytes - stride + 1], count);
}
