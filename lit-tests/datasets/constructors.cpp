// Constructors never run over stored data, however large the array is.
// RUN: omr-c++ -O2 -Wall -Werror %s -o %t; rm -rf %t.store; export OMR_STORE=%t.store
// RUN: %t write && %t | FileCheck %s && %t | FileCheck %s
// CHECK: 5 6 7
// RUN: not omr-c++ -DLOCAL -c %s -o %t.o 2>&1 | grep 'has a constructor or destructor.*OMR105'
#include <complex>
#include <cstdio>
#include <omr.h>

struct Point {
  double x;
  Point() : x(1) {}
};

#pragma omp mapreduce data
static Point points[1000];
#pragma omp mapreduce data
std::complex<double> z[1100000:nodes];

int main(int argc, char **) {
#pragma omp mapreduce data
  std::complex<float> w[1100000];
#ifdef LOCAL
#pragma omp mapreduce data
  Point own[10];
#endif
  if (argc > 1) {
    omr_data(double, "points", OMR_CREATE, 1000)[9] = 5;
    omr_data(double, "z", OMR_CREATE, 2200000)[18] = 6;
    omr_data(float, "w", OMR_CREATE, 2200000)[18] = 7;
  } else {
    printf("%g %g %g\n", points[9].x, z[9].real(), w[9].real());
  }
}
