// RUN: %like_openmp %s
// Scratch allocations, a leak that nothing points to, string functions, and a large private array.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  static char names[200][24];
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 200; i++) {
    char big[1 << 20], *copy, *end;
    memset(big, i, sizeof big);
    snprintf(names[i], sizeof names[i], "%d.5 item", i);
    copy = realloc(strdup(names[i]), 1000);
    sum += 2 * strtod(copy, &end) + strlen(end) + big[i * 5000];
    if (i % 2) free(copy);
  }
  printf("%ld %s\n", sum, names[177]);
}
