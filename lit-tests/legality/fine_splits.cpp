// As fine_splits.c, for the standard library's ways to select.
// RUN: env OMR_CC_TRACE=debug omr-c++ -O2 -fomr-targets=x86-64 -Rpass=omr -c %s -o %t.o 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not='split by thread' --implicit-check-not=warning:
// RUN: env OMR_CC_TRACE=debug omr-c++ -O0 -fomr-targets=x86-64 -Rpass=omr -c %s -o %t.o 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not='split by thread' --implicit-check-not=warning:
// CHECK: remark:
#include <algorithm>
#include <cmath>
#include <vector>

double selections(const std::vector<double> &values, const int *counts, int n) {
  double most = 0, error = 0;
  int least = 0, in_rows = 0, by_bin[8] = {};
  bool is_valid = true, is_found = false;
#pragma omp mapreduce for reduction(max : most, error, in_rows, by_bin) reduction(min : least) reduction(&& : is_valid) reduction(|| : is_found)
  for (int i = 0; i < n; i++) {
    most = std::max(most, values[i]);
    error = std::max(std::abs(values[i]), error);
    least = std::min(least, counts[i]);
    for (int k = 0; k < i; k++)
      if (counts[k] >= in_rows) in_rows = counts[k];
    if (counts[i] > by_bin[i % 8]) by_bin[i % 8] = counts[i];
    is_valid = is_valid && values[i] > 0;
    is_found |= counts[i] == 7;
  }
  return most + error + least + in_rows + by_bin[3] + is_valid + is_found;
}
