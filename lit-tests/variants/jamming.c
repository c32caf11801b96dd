// RUN: %like_openmp %s --levels=-O3
// RUN: rm -rf %t && env OMR_CC_DUMP=%t omr-cc -O3 -fomr-targets=x86-64 -c %s -o %t.o
// RUN: grep -l 'phi i64 . %indvars.iv.next[0-9]*[.]3,' %t/*.mapper.x86-64.ll | FileCheck %s
// Rounds that add to the same elements are done four at a time, with the same bits, unless they may read those elements.
#include <stdio.h>

enum { N = 70 };
double left[N][N], right[N][N], product[N][N], swept[N][N + 1];

int main(int one, char **arguments) {
  int rounds = N - one;
  for (int i = 0; i < N * N; i++) left[i / N][i % N] = 1.0 / (i + 1), right[i / N][i % N] = i % 13 - 6;
  // CHECK: jamming.c.[[@LINE+1]].
#pragma omp mapreduce for
  for (int i = 0; i < N; i++)
    for (int k = 0; k < rounds; k++)
      for (int j = 0; j < N; j++) product[i][j] += left[i][k] * right[k][j];
  // CHECK-NOT: jamming.c
#pragma omp mapreduce for
  for (int i = 0; i < N; i++)
    for (int k = 0; k < rounds; k++)
      for (int j = 0; j < N; j++) swept[i][j] += swept[i][j + 1] / 8 + left[k][j];
  double sum = 0;
  for (int i = 0; i < N * N; i++) sum += product[i / N][i % N] * (i + 1) + swept[i / N][i % N];
  printf("%a\n", sum);
}
