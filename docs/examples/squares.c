/* Fills a dataset, which lives in the store and need not fit any one machine, and sums it. */
#include <stdio.h>

enum { N = 10000000 };

#pragma omp mapreduce data name("squares") create
double squares[N:nodes];

int main(void) {
  double sum = 0;
#pragma omp mapreduce for
  for (long i = 0; i < N; i++) squares[i] = (double)i * i / N / N;
#pragma omp mapreduce for reduction(+:sum)
  for (long i = 0; i < N; i++) sum += squares[i];
  printf("the mean is %.6f\n", sum / N);
}
