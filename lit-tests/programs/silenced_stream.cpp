// RUN: %like_openmp %s
#include <iostream>

int main() {
  for (bool is_silent : {false, true, false}) {
    int heard = 0;
    std::cout.clear(is_silent ? std::ios::failbit : std::ios::goodbit);
#pragma omp mapreduce for reduction(+ : heard)
    for (int i = 0; i < 40; i++) {
      heard += std::cout.good();
#pragma omp critical
      std::cout << i << ' ';
    }
    std::cout.clear();
    std::cout << heard << '\n';
  }
}
