// As team_splits.c, for the standard library's ways to select.
// RUN: env OMR_CC_TRACE=debug omr-c++ -O2 -fomr-targets=x86-64 -Rpass=omr -c %s -o %t.o 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not='split into tasks' --implicit-check-not=warning:
// CHECK-COUNT-2: split by thread
#include <algorithm>
#include <cstdlib>

int selections(const int *values, const int *caps, int n) {
  int most = 0;
#pragma omp mapreduce for reduction(max : most)
  for (int i = 0; i < n; i++) {
    most = std::max(most, values[i]);
    if (i % 100 == 0) most = std::min(most, caps[i]);
  }
#pragma omp mapreduce for reduction(max : most)
  for (int i = 0; i < n; i++) most = std::max(most, values[i], [](int a, int b) { return abs(a) < abs(b); });
  return most;
}
