// RUN: %like_openmp %s --falls-back OMR204 --levels=-O2
// libomp orders a block only within a loop that it has shared out itself.
#include <cstdio>
#include <unistd.h>

struct Sink {
  unsigned long hash = 0;
  virtual void put(int value) {
#pragma omp ordered
    hash = hash * 31 + value;
  }
};
Sink *sink = new Sink;

int main() {
#pragma omp mapreduce for ordered schedule(dynamic)
  for (int i = 0; i < 100; i++) {
    usleep(i % 4 ? 10 : 300);
    sink->put(i);
  }
  std::printf("%lu\n", sink->hash);
}
