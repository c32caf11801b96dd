#include <omr.h>
#include <stdio.h>

int main(void) {
  long sum = 0;
#pragma omp parallel for OMR_MAPREDUCE reduction(+ : sum)
  for (int i = 0; i < 1000; i++) sum += i;
  printf("%ld\n", sum);
}
