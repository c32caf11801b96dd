// RUN: omr-c++ -O2 -shared -fPIC %s -o %t.so 2> %t.log && FileCheck %s < %t.log
// RUN: grep -c warning: %t.log | grep -x 9
// RUN: omr-c++ -O0 -shared -fPIC %s -o %t.so 2> %t.log && FileCheck %s < %t.log
// RUN: grep -c warning: %t.log | grep -x 9
// A number may not be printed in a format that another task has set.
#include <iomanip>
#include <iostream>

void formatting() {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    std::cout << i / 7.0 << std::setprecision(12) << i / 3.0;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    std::cout << i << std::setw(20) << std::fixed << std::setprecision(12) << i / 3.0;
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce
  {
#pragma omp single
    std::cout << std::hex;
#pragma omp critical
    std::cout << std::setprecision(3) << 255;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    std::cout << std::setw(9) << "row" << std::setfill('0') << std::setw(4) << i;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
#pragma omp critical
    std::cout << i << std::setw(9) << std::left << std::setfill('.') << "row";
}

static void header(int row) {
  if (row == 0) std::cout << std::setprecision(3);
}

void members(std::ios &model, long *seen) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::cerr << std::setprecision(3) << 0.5;
    std::cout << 0.5 << std::setprecision(9) << 0.5;
  }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::cerr << 0.5;
    std::cout << std::setprecision(9) << "is " << 0.5;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::cout.setf(std::ios::showpos);
    std::cout << 0.5;
    std::cout.setf(std::ios::fixed);
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    header(i);
    std::cout << 0.5;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    if (i == 0) std::cout.copyfmt(model);
    std::cout << 0.5;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    seen[i] = std::cout.precision();
    std::cout.precision(3);
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} in a format that another iteration
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) std::cout << i << std::setw(3);
}
