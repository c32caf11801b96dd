// RUN: %like_openmp %s
#include <stdio.h>

int main(void) {
  unsigned long chain = 0;
  FILE *table = fopen("table", "w");
#pragma omp mapreduce for ordered schedule(dynamic)
  for (int i = 0; i < 50; i++) {
    unsigned long sum = 0;
#pragma omp taskloop reduction(+ : sum) grainsize(2)
    for (int k = 0; k < 7; k++) sum += (4 * i + k) * 97 % 1000;
#pragma omp ordered
    chain = chain * 31 + sum, fprintf(table, "%lu\n", chain);
  }
  printf("%lu\n", chain);
}
