// RUN: %like_openmp %s
// A `critical` block reads a task's texts through a `va_list`, among arguments of every kind.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void format(char *line, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(line, 64, pattern, arguments);
  va_end(arguments);
}

static void private_texts(void) {
  static long total;
#pragma omp mapreduce for
  for (int i = 0; i < 200; i++) {
    char *names[2];
    for (int k = 0; k < 2; k++) snprintf(names[k] = malloc(32), 32, "job-%d-%d", i, k);
#pragma omp critical
    for (int k = 0; k < 2; k++) {
      char line[64];
      format(line, "[%s]", names[k]);
      for (char *letter = line; *letter; letter++) total += *letter;
    }
    for (int k = 0; k < 2; k++) free(names[k]);
  }
  printf("%ld\n", total);
}

// The texts that it reads lie apart from what crosses the barrier, so it stays on the workers.
static void other_texts(const char *label, long *first, long *second) {
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < 100; i++) first[i] = i;
#pragma omp for
    for (int i = 0; i < 100; i++) {
      char line[64];
      format(line, "%d%d%d%d%g%Lg%.*s%s", i, 1, 2, 3, 0.5, 1.5L, 2, label, label);
      second[i] = line[1] + line[11];
    }
  }
}

int main(void) {
  static char label[] = "label";
  static long first[100], second[100];
  private_texts();
  other_texts(label, first, second);
  printf("%ld %ld %ld\n", first[99], second[5], second[99]);
}
