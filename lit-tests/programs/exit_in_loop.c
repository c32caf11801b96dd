// RUN: %like_openmp %s
// exit() in an iteration ends the program with that status and that message, once.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  static int volume[10000];
  volume[7777] = -1;
#pragma omp mapreduce for
  for (int i = 0; i < 10000; i++)
#pragma omp critical
    if (volume[i] < 0) {
      printf("negative volume at %d\n", i);
      exit(3);
    }
  printf("not reached\n");
}
