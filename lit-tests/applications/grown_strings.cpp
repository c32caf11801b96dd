// RUN: %like_openmp %s
// The allocation is made inside libstdc++.
#include <cstdio>
#include <string>
#include <vector>

int main() {
  std::vector<std::string> names(100);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) names[i].append(i + 20, 'x');
  std::puts(names[60].c_str());
}
