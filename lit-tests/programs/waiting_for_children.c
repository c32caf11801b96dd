// RUN: %like_openmp %s --levels=-O2
// Waiting for every child does not wait for the workers, and regions still run afterwards.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  long sum = 0, children = 0;
  for (int round = 0; round < 3; round++) {
#pragma omp mapreduce for reduction(+:sum)
    for (int i = 0; i < 1000; i++) sum += i;
    for (int k = 0; k < 2; k++)
      if (!fork()) _exit(usleep(20000 * k));
    while (round % 2 ? waitpid(-1, NULL, 0) > 0 : wait(NULL) > 0) children++;
  }
  printf("%ld %ld\n", sum, children);
}
