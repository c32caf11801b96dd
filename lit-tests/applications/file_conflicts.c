// RUN: %like_openmp %s --levels=-O2 --falls-back OMR302 -DCOUNTER
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR302 -DHEADER
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR302 -DCLAIM
// What a task finds in a file depends on the tasks before it.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  int winners = 0;
#pragma omp mapreduce for schedule(dynamic) reduction(+ : winners)
  for (int i = 0; i < 40; i++) {
    usleep(2000);
#pragma omp critical
    {
#if defined COUNTER
      int count = 0;
      FILE *file = fopen("count", "r");
      if (file) fscanf(file, "%d", &count), fclose(file);
      file = fopen("count", "w");
      fprintf(file, "%d\n", count + 1), fclose(file);
#elif defined HEADER
      FILE *file = fopen("table", "a");
      fputs(ftell(file) ? "row\n" : "header\n", file), fclose(file);
#else
      int file = open("lock", O_WRONLY | O_CREAT | O_EXCL, 0644);
      if (file >= 0) winners++, close(file);
#endif
    }
  }
  printf("%d\n", winners);
}
