// A mapper would lack the checks and counters that LLVM adds after the pass, so the region keeps its own code.
// RUN: omr-cc -fsanitize=address -c %s -o %t.o 2>&1 | FileCheck %s -DWITH='a sanitizer'
// RUN: omr-cc -fsanitize=thread -O2 -c %s -o %t.o 2>&1 | FileCheck %s -DWITH='a sanitizer'
// RUN: omr-cc -fsanitize=undefined -c %s -o %t.o 2>&1 | FileCheck %s -DWITH='a sanitizer'
// RUN: omr-cc --coverage -c %s -o %t.o 2>&1 | FileCheck %s -DWITH=--coverage
// RUN: omr-cc -pg -O2 -c %s -o %t.o 2>&1 | FileCheck %s -DWITH=-pg
void double_all(int *values, int count) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} plain OpenMP: it is built with [[WITH]]{{.*}} [OMR209]
#pragma omp mapreduce for
  for (int i = 0; i < count; i++) values[i] *= 2;
}
