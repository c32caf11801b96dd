// RUN: %like_openmp %s --falls-back OMR306
// A library reads, past its argument's first byte, what tasks write through another pointer.
#include <stdio.h>
#include <string.h>

enum { N = 9000 };

void measure(char *to, const char *text, long *out) {
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 1; i < N; i++) to[i] = 'b';
#pragma omp for
    for (int i = 0; i < 30; i++) out[i] = strlen(text);
  }
}

void compare(char *to, const char *text, long *out) {
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 1; i < N; i++) to[i] = 'c';
#pragma omp for
    for (int i = 0; i < 30; i++) out[i] += memchr(text, 'b', N) != NULL;
  }
}

void gather(char *to, const char *text, long *total) {
#pragma omp mapreduce for
  for (int i = 1; i < N; i++) {
    to[i] = 0;
#pragma omp critical
    if (*total >= 0) *total += strlen(text) > 0;
    to[i] = 'd';
  }
}

int main(void) {
  static char text[N + 1] = "a";
  static long out[30], total;
  measure(text, text, out);
  compare(text, text, out);
  gather(text, text, &total);
  printf("%ld %ld %ld\n", out[0], out[29], total);
}
