// RUN: %like_openmp %s --same-team --falls-back OMR203
// `vsscanf` changes a private counter through a pointer that only the `va_list` holds.
#include <stdarg.h>
#include <stdio.h>

static void scan(const char *text, const char *format, ...) {
  va_list targets;
  va_start(targets, format);
  vsscanf(text, format, targets);
  va_end(targets);
}

int main(void) {
  long counter = 5, sum = 0;
#pragma omp mapreduce for firstprivate(counter) reduction(+:sum) schedule(static)
  for (int i = 0; i < 1000; i++) {
    char next[24];
    snprintf(next, sizeof next, "%ld", counter + 1);
    scan(next, "%ld", &counter);
    sum += counter;
  }
  printf("%ld\n", sum);
}
