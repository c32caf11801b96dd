// RUN: %like_openmp %s --falls-back OMR305
#include <iomanip>
#include <iostream>

int main() {
  std::cout << std::setw(8);
#pragma omp mapreduce for
  for (int i = 0; i < 3; i++)
#pragma omp critical
    std::cout << 7 << '\n';
}
