// RUN: %like_openmp %s --same-team
// What a region sets in a stream's format holds after it, part by part.
#include <iomanip>
#include <iostream>
#include <omp.h>

static void show() { std::cout << 1 / 7.0 << ' ' << true << ' ' << 255 << '\n'; }

int main() {
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) {
    if (i == 100) std::cout << std::setprecision(12);
    if (i == 101) std::cout << std::boolalpha;
  }
  show();
#pragma omp mapreduce for
  for (int i = 0; i < 16; i++)
#pragma omp critical
  {
    if (i == 1) std::cout << std::hex;
    if (i == 2) std::cout << std::dec;
  }
  show();
#pragma omp mapreduce
  {
    if (omp_get_thread_num() == 1) std::cout.precision(3);
#pragma omp barrier
    if (omp_get_thread_num() == 0) std::cout.precision(12);
  }
  show();
#pragma omp mapreduce for
  for (int i = 0; i < 16; i++)
#pragma omp critical
  {
    auto flags = std::cout.flags();
    auto precision = std::cout.precision(2);
    std::cout.setf(std::ios::scientific, std::ios::floatfield);
    std::cout.width(12);
    std::cout << std::left << 0.5 << '\n';
    std::cout.flags(flags);
    std::cout.precision(precision);
  }
  show();
}
