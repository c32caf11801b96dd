// RUN: omr-c++ -O2 %s -o %t
// RUN: not --crash %t 2>&1 | FileCheck %s --check-prefixes=CHECK,THROWN
// RUN: timeout 60 %t search | FileCheck %s --check-prefixes=CHECK,FOUND
// On the host, a task's text keeps its place among text that does not pass through its log, and outlasts an uncaught
// exception. A task that exits does not wait for ever for one that never ends.
#include <cstdlib>
#include <iostream>
#include <omp.h>
#include <stdexcept>
#include <unistd.h>

std::ostream *report = &std::cout;

int main(int count, char **) {
#pragma omp mapreduce num_threads(2)
  if (omp_get_thread_num() == 1) {
    // CHECK: step 1: residual 0.5 (ok)
    std::cout << "step 1: ";
    *report << "residual " << 0.5;
    std::cout << " (ok)" << std::endl;
  }
#pragma omp mapreduce num_threads(2)
  {
    while (omp_get_thread_num() == 0) usleep(1000);
    // FOUND: found
    // THROWN: negative density
    std::cout << (count > 1 ? "found" : "negative density") << std::endl;
    if (count == 1) throw std::runtime_error("cell 37");
    exit(0);
  }
}
