// RUN: %like_openmp %s --at-home 1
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
