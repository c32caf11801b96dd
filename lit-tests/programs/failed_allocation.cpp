// RUN: %like_openmp %s
// An allocation that no machine can serve throws in the task, which goes on.
#include <cstdio>
#include <new>
#include <vector>

int main() {
  std::vector<long> out;
  std::vector<size_t> size(100, 1000);
  size[50] = 1ul << 46;
  long failed = 0;
#pragma omp mapreduce for reduction(+ : failed)
  for (int i = 0; i < 100; i++) try {
      std::vector<char> ones(size[i], 1);
#pragma omp critical
      out.push_back(ones[out.size()]);
    } catch (std::bad_alloc &) {
      failed++;
    }
  printf("%zu %ld\n", out.size(), failed);
}
