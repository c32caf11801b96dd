// RUN: %like_openmp %s --falls-back OMR305
#include <fstream>
#include <iostream>

int main() {
  std::ofstream log("/dev/null");
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 100; i++) {
    sum += i;
    if (i == 70) log << "seventy" << std::endl;
  }
  std::cout << sum << log.good() << '\n';
}
