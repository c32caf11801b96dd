// RUN: %like_openmp %s
#include <cstdio>
#include <iostream>
#include <sstream>
#include <unistd.h>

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

  // Inserting an empty buffer fails, which silences the stream.
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    std::stringstream row;
    if (i != 60) row << i << ' ';
    std::cout << row.rdbuf();
  }
  printf("%d\n", std::cout.fail());
}
