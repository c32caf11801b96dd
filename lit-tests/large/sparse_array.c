// Every other block is zeros, so borrowing all the others would take more mappings than the kernel allows.
// REQUIRES: full
// RUN: omr-cc -O2 %s -o %t && %on_workers env OMR_WORKERS=1 %t | grep -x 36000
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 72000, BLOCK_BYTES = 65536 };

int main(void) {
  char *bytes = calloc(BLOCKS, BLOCK_BYTES);
  long sum = 0;
  for (long block = 0; block < BLOCKS; block += 2) bytes[block * BLOCK_BYTES] = 1;
#pragma omp mapreduce for reduction(+ : sum)
  for (long block = 0; block < BLOCKS; block++) sum += bytes[block * BLOCK_BYTES];
  printf("%ld\n", sum);
}
