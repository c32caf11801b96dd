// RUN: %like_openmp %s --levels=-O2 --needs-host
// A task that read its neighbour's file too early would wait for ever for the last letter.
#include <omp.h>
#include <stdio.h>

int main(void) {
  const char *names[] = {"a", "b", "c"};
  long sums[3] = {0};
  for (int i = 0; i < 3; i++) fclose(fopen(names[i], "w"));
#pragma omp mapreduce num_threads(3)
  {
    int own = omp_get_thread_num();
    FILE *file = fopen(names[own], "w");
    fprintf(file, "%d.", own + 10);
    fclose(file);
#pragma omp barrier
    file = fopen(names[(own + 1) % 3], "r");
    for (int letter; (letter = fgetc(file)) != '.';) sums[own] += letter;
    fclose(file);
  }
  printf("%ld %ld %ld\n", sums[0], sums[1], sums[2]);
}
