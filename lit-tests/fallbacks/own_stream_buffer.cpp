// RUN: %like_openmp %s --falls-back OMR305
#include <cstdio>
#include <iostream>
#include <sstream>

struct Indenting : std::streambuf {
  int depth = 0;
  int overflow(int letter) override { return printf("%*c", depth, letter); }
} buffer;

int main() {
  std::streambuf *original = std::cout.rdbuf(&buffer);
#pragma omp mapreduce
#pragma omp master
  {
    buffer.depth = 3;
    std::cout << "inner" << std::endl;
    buffer.depth = 0;
  }

  std::ostringstream captured;
  size_t length = 0;
  std::cout.rdbuf(captured.rdbuf());
#pragma omp mapreduce
#pragma omp master
  {
    std::cout << "hello";
    length = captured.str().size();
  }
  std::cout.rdbuf(original);
  printf("%zu\n", length);
}
