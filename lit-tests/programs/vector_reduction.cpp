// RUN: %like_openmp %s
// Declared reductions over a type that owns memory.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <vector>

#pragma omp declare reduction(join : std::vector<int> : omp_out.insert(omp_out.end(), omp_in.begin(), omp_in.end()))
#pragma omp declare reduction(add : std::vector<long> : std::transform(omp_out.begin(), omp_out.end(), omp_in.begin(), omp_out.begin(), std::plus<long>())) \
    initializer(omp_priv = std::vector<long>(omp_orig.size()))

int main() {
  std::vector<int> picked{-1};
  std::vector<long> bins(9, 100);
#pragma omp mapreduce for reduction(join : picked)
  for (int i = 0; i < 1000; i++)
    if (i % 90 == 0) picked.push_back(i);
#pragma omp mapreduce for reduction(add : bins)
  for (int i = 0; i < 1000; i++) bins[i % 9] += i;
  for (int value : picked) std::printf("%d ", value);
  std::printf("%ld\n", bins[4]);
}
