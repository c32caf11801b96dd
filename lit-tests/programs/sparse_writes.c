// RUN: %like_openmp %s
// Tasks write neighbouring bytes and skip others. Unwritten bytes keep their value; a written zero arrives.
#include <stdio.h>
#include <string.h>
#define N 1000003

unsigned char marks[N];

int main(void) {
  memset(marks, 0xAB, N);
#pragma omp mapreduce for output(marks[])
  for (long i = 0; i < N; i++)
    if (i % 3) marks[i * 7919 % N] = i % 5 ? (unsigned char)i : 0;

  unsigned long hash = 0;
  for (long i = 0; i < N; i++) hash = hash * 131 + marks[i];
  printf("%lx\n", hash);
}
