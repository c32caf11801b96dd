// RUN: omr-c++ -O2 -shared -fPIC %s -o %t.so 2> %t.log && FileCheck %s < %t.log
// RUN: grep -c warning: %t.log | grep -x 8
// RUN: omr-c++ -O0 -shared -fPIC %s -o %t.so 2> %t.log && FileCheck %s < %t.log
// RUN: grep -c warning: %t.log | grep -x 8
// Nothing may show that a task's standard streams are not the host's.
#include <iostream>
#include <sstream>

void addresses(std::ostream **chosen, std::ostream &out, int *is_standard, int *count) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} stores the address of a standard stream
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) chosen[i] = i % 2 ? &std::cout : &std::cerr;
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} compares a pointer with a standard stream's address
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) is_standard[i] = &out == &std::cout;
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} is given a standard stream
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::ostream &own = i % 2 ? std::cout : std::cerr;
    own << "row ";
#pragma omp critical
    own << ++*count;
  }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::ostream &own = i % 2 ? std::cout : std::cerr;
    own << (&own == &std::cout);
  }
}

void states(std::stringbuf &elsewhere, const char **names, long *positions) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} stream buffer that was made outside
#pragma omp mapreduce
  {
#pragma omp master
    std::cout.rdbuf(&elsewhere);
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} changes a standard stream's buffer
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    if (i == 50) std::cout.setstate(std::ios::failbit);
    std::cout << i;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} changes a standard stream's buffer
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) std::cout.clear();
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} asks for its position
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) positions[i] = std::cout.tellp();
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} asks for its position
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) positions[i] = std::cout.rdbuf()->pubseekoff(0, std::ios::cur);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::ostringstream own;
    own.clear();
    own << i;
    std::cout << names[i] << own.str();
  }
}
