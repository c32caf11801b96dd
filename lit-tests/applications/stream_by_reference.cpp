// RUN: %like_openmp %s --at-home 1
// The host's cout arrives as a reference, and a number is the first thing written.
#include <iostream>

void report(std::ostream &out) {
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++)
    if (i == 7) out << i << " found\n";
}

int main() { report(std::cout); }
