// RUN: %like_openmp %s --at-home 1
#include <iostream>
#include <sstream>

std::ostringstream notes;

int main() {
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++)
    if (i == 7) notes << i * 1.5;
  std::cout << notes.str() << '\n';
}
