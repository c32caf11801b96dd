// RUN: omr-cc -O2 %s -o %t
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 %t | FileCheck %s
// RUN: env OMR_ENGINE=processes OMR_STRICT=1 %t | FileCheck %s
// The region's reduction is combined although its loop has no iterations.
// CHECK: all: 1
#include <stdio.h>

int main(int count, char **arguments) {
  int all = 5;
#pragma omp mapreduce reduction(&& : all)
#pragma omp for nowait
  for (int i = 1; i < count; i++) all = all && *arguments[i];
  printf("all: %d\n", all);
}
