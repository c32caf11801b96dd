// RUN: %like_openmp %s --levels=-O2
// A replay that is checked keeps all its locks, of which there are many. One lies in the task's own object.
#include <cstdio>
#include <memory>
#include <mutex>
#include <omp.h>
#include <vector>

struct Sink {
  std::mutex lock;
  long *total;
  void add(long value) {
    std::lock_guard<std::mutex> held(lock);
    *total += value;
  }
};

int main() {
  std::vector<omp_lock_t> locks(20000);
  std::vector<long> bins(locks.size()), weights(40000, 3);
  for (auto &lock : locks) omp_init_lock(&lock);
#pragma omp mapreduce for
  for (int i = 0; i < 40000; i++) {
    long bin = i * 7 % 20000, weight = weights[i];
    omp_set_lock(&locks[bin]), bins[bin] += weight + i, omp_unset_lock(&locks[bin]);
  }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    auto sink = std::make_unique<Sink>();
    sink->total = &bins[i], sink->add(weights[i]), sink->add(1);
  }
  printf("%ld %ld\n", bins[7], bins[19999]);
}
