// RUN: %like_openmp %s
// Forces beside positions, names copied under critical, tokens of a private line, and an aligned private buffer.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void say(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
}

int main(void) {
  struct body { double x, force; } *bodies = calloc(100, sizeof *bodies);
  char best_name[32], rows[100][8];
  long best = -1, sum = 0, merged[8] = {0};
  for (int i = 0; i < 100; i++) bodies[i].x = i * i;

#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    for (int j = 0; j < i; j++) {
      double pull = bodies[i].x - bodies[j].x;
#pragma omp atomic
      bodies[j].force += pull;
    }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    char line[32], *rest;
    snprintf(rows[i], sizeof rows[i], "r%d", i);
    snprintf(line, sizeof line, "%d,%d", i, i * 37 % 100);
    strtok_r(line, ",", &rest);
    char *second = strtok_r(NULL, ",", &rest);
    if (i == 7) say("%s\n", second);
#pragma omp critical
    {
      sum += atoi(second);
      if (i * 37 % 100 > best) { best = i * 37 % 100; strcpy(best_name, line); }
    }
  }
#pragma omp mapreduce
  {
    long *mine = memset(aligned_alloc(64, 64), 0, 64);
#pragma omp for
    for (int i = 0; i < 100; i++) mine[i % 8] += i;
#pragma omp critical
    for (int k = 0; k < 8; k++) merged[k] += mine[k];
    free(mine);
  }
  printf("%.0f %s %s %ld %ld\n", bodies[7].force, best_name, rows[42], sum, merged[3]);
}
