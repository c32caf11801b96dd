// RUN: omr-c++ -O2 %s -o %t
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 %t | FileCheck %s
// Each thread has its turn at the first block and runs it in place. The buffer that the last one allocates there is shared,
// so that thread's record of the second block must not take a copy of it.
// CHECK: 4 30
#include <cstdio>
#include <omp.h>
#include <unistd.h>
#include <vector>

__attribute__((noinline)) void run(std::vector<long> &grown, std::vector<long> &same) {
#pragma omp mapreduce num_threads(4)
  {
    int thread = omp_get_thread_num();
    usleep(20000 * thread);
#pragma omp critical
    for (int k = 0; k < 1 << thread; k++) grown.push_back(0);
#pragma omp barrier
    if (thread == 0) usleep(50000);
    std::vector<long> own(2);
    long *target = thread == 1 ? own.data() : same.data();
#pragma omp critical
    if (target[0] <= thread) target[0] = thread + 1, target[1] = 10 * thread;
  }
}

int main() {
  std::vector<long> values;
  run(values, values);
  printf("%ld %ld\n", values[0], values[1]);
}
