// RUN: %like_openmp %s --same-team --levels=-O2 --falls-back OMR305
// The library keeps a pointer to the array that it is lent.
#include <cstdio>
#include <omp.h>
#include <sstream>

char texts[3][16], seen[4];

int main() {
#pragma omp mapreduce num_threads(3)
  {
    int thread = omp_get_thread_num();
    std::stringbuf buffer;
    buffer.pubsetbuf(texts[thread], 16);
    buffer.sputn("hello", 5);
#pragma omp barrier
    seen[thread] = texts[(thread + 1) % 3][thread];
  }
  printf("[%s]\n", seen);
}
