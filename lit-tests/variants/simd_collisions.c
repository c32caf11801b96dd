// The lanes of a `simd` loop may meet in one element of an array reduction. Clang's own code gets this wrong.
// RUN: omr-cc -O2 %s -o %t
// RUN: for variant in "" x86-64; do %on_workers env OMR_VARIANT=$variant %t | FileCheck %s || exit 1; done
// CHECK: 0 differ
#include <stdio.h>

static inline unsigned long mix(int i) {
  unsigned long v = (i + 1) * 0x9e3779b97f4a7c15UL;
  return v ^ v >> 29;
}

int main(void) {
  unsigned short cells[40] = {0}, serial[40] = {0}, differ = 0;
#pragma omp mapreduce for simd reduction(^:cells)
  for (int i = 0; i < 2517; i++) cells[mix(i) % 40] ^= mix(i) >> 17;
  for (int i = 0; i < 2517; i++) serial[mix(i) % 40] ^= mix(i) >> 17;
  for (int k = 0; k < 40; k++) differ += cells[k] != serial[k];
  printf("%d differ\n", differ);
}
