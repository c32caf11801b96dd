// RUN: %like_openmp %s
#include <cstdio>
#include <iostream>
#include <sstream>
#include <unistd.h>

struct Prefixing : std::stringbuf {
  int sync() override {
    printf("[log] %s", str().c_str());
    str("");
    return 0;
  }
};

int main() {
  std::ios::sync_with_stdio(false);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (i == 70) {
      std::cout << "first" << std::endl;
      printf("second\n");
      fflush(stdout);
      std::cout << "third" << std::endl;
    }

  FILE *file = tmpfile();
  fputs("early", file);
  std::cout.exceptions(std::ios::badbit);
  int mask = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (i == 70) fflush(nullptr), mask = std::cout.exceptions();
  printf("%ld %d\n", lseek(fileno(file), 0, SEEK_END), mask);

  Prefixing buffer;
  std::streambuf *original = std::clog.rdbuf(&buffer);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) std::clog << "row " << i << std::endl << "of " << 100;
  std::clog.rdbuf(original);
}
