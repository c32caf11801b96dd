// RUN: omr-c++ -O2 -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=warning:
// RUN: omr-c++ -O0 -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=warning:
#include <cstdlib>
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
