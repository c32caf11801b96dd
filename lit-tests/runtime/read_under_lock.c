// RUN: omr-cc -O2 %s -o %t
// RUN: env OMR_ENGINE=threads OMP_NUM_THREADS=4 %t 2> %t.errors | FileCheck %s
// RUN: FileCheck %s --check-prefix=REASON < %t.errors
// The block reads, under another name, the counter that it updates.
// CHECK: 19999900000
// REASON: may also be read through `seen`{{.*}} [OMR306]
#include <stdio.h>

long tickets;

void draw(const long *seen, long *count) {
#pragma omp mapreduce for
  for (int i = 0; i < 200000; i++) {
#pragma omp critical
    tickets += *seen, *count += 1;
  }
}

int main(void) {
  static long count;
  void (*volatile with_aliases)(const long *, long *) = draw;
  with_aliases(&count, &count);
  printf("%ld\n", tickets);
}
