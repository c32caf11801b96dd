// RUN: omr-c++ -O2 -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=warning:
// RUN: omr-c++ -O0 -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=warning:
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <omp.h>

long total, *parts[64];
int stop;

void remembering(const int *keys) {
  // CHECK: .cpp:[[@LINE+1]]:{{.*}} warning: {{.*}} flows back into the task
#pragma omp mapreduce
  {
    char previous[8];
#pragma omp for
    for (int i = 0; i < 100; i++)
#pragma omp critical
    {
      if (i >= 8) total += previous[i % 8];
      previous[i % 8] = keys[i];
    }
  }
}

void published() {
  // CHECK: .cpp:[[@LINE+1]]:{{.*}} warning: {{.*}} flows back into the task
#pragma omp mapreduce
  {
    long *own = parts[omp_get_thread_num()] = (long *)calloc(1, sizeof *own);
#pragma omp critical
    if (total >= 0) total += *own, *own = 0;
  }
}

void polling() {
  // CHECK: .cpp:[[@LINE+1]]:{{.*}} warning: {{.*}} waits in a loop for `stop`
#pragma omp mapreduce
  for (int seen = 0; !seen;)
#pragma omp critical
    seen = stop;
}

void catching() {
  // CHECK: .cpp:[[@LINE+1]]:{{.*}} warning: {{.*}} catches exceptions
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    try {
      if (i % 3) throw i;
    } catch (int) {
      total = total / 2 + i;
    }
}

void formatting() {
  // CHECK: .cpp:[[@LINE+1]]:{{.*}} warning: {{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    std::cout << i / 7.0 << std::setprecision(12) << i / 3.0;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    std::cout << i << std::setw(20) << std::fixed << std::setprecision(12) << i / 3.0;
  // CHECK: .cpp:[[@LINE+1]]:{{.*}} warning: {{.*}} in a format that another iteration
#pragma omp mapreduce
  {
#pragma omp single
    std::cout << std::hex;
#pragma omp critical
    std::cout << std::setprecision(3) << 255;
  }
}
