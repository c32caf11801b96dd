// Files share a dataset through a header, also where the link step builds the mapper. It is beyond static arrays' limit.
// RUN: omr-cc -O2 -c %S/Inputs/mark.c -o %t.o && omr-cc -O2 %s %t.o -o %t; rm -rf %t.store
// RUN: %on_workers env OMR_STORE=%t.store %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes"' && test $(du -sm %t.store | cut -f1) -lt 20
// CHECK: 100 0 1099511627776
#include "Inputs/huge.h"
#include <stdio.h>

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) mark(i);
  printf("%ld %ld %zu\n", huge[99L << 30], huge[12345], sizeof huge);
}
