/* One region that computes and loses a worker, one that only moves data, and one that falls back. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORDS = 1 << 25 };

int main(void) {
  static double results[400];
#line 10 "<b>a&b</b>.c"
#pragma omp mapreduce for
  for (int i = 0; i < 400; i++) {
    char marker[16];
    snprintf(marker, sizeof marker, "marker%d", i);
    double x = i;
    for (int k = 0; k < 500000; k++) x = x * 0.999 + 1;
    results[i] = x;
    if (i == 20 && !unlink(marker)) kill(getpid(), SIGKILL);
  }
  long *words = malloc(WORDS * sizeof *words), sum = 0;
  for (long i = 0; i < WORDS; i++) words[i] = i;
#line 20 "mixed.c"
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < WORDS; i += 512) sum += words[i];
#line 30
#pragma omp mapreduce for
  for (int i = 0; i < 4; i++) getppid();
  printf("%ld %g\n", sum, results[7]);
}
