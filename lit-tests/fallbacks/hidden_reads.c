// RUN: %like_openmp %s --same-team --falls-back OMR306
// A library reads what tasks write, by way of a `va_list`, a comparison of its own or the environment.
#include <omp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 400 };
static long out[N];

static void format(char *line, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(line, 64, pattern, arguments);
  va_end(arguments);
}

static void across_barrier(char (*words)[8]) {
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < N; i++) words[i][0] = 'a' + i % 8;
#pragma omp for
    for (int i = 0; i < N; i++) {
      char line[64];
      format(line, "%d%d%d%d%g%Lg<%s>", 1, 2, 3, 4, 0.5, 1.5L, words[N - 1 - i]);
      out[i] = strlen(line);
    }
  }
}

static void as_key(char (*words)[8], char (*keys)[8]) {
  static const char known[][8] = {"b", "d", "f"};
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < N; i++) words[i][0] = 'b' + i % 8;
#pragma omp for
    for (int i = 0; i < N; i++)
      out[i] += !!bsearch(keys[N - 1 - i], known, 3, 8, (int (*)(const void *, const void *))strcmp);
  }
}

static void in_critical(char (*words)[8]) {
  static int count;
#pragma omp mapreduce
  for (int k = 0, thread = omp_get_thread_num(); k < 3; k++) {
    words[thread][0] = '1' + k;
#pragma omp critical
    {
      char line[64];
      format(line, "%s", words[thread]);
      count += count >= 0 ? line[0] : 0;
    }
  }
  printf("%d\n", count);
}

static void in_environment(char *setting) {
  putenv(setting);
#pragma omp mapreduce
  {
    setting[6 + omp_get_thread_num()] = 'b';
#pragma omp barrier
    out[omp_get_thread_num()] += getenv("WORDS")[(omp_get_thread_num() + 1) % 3];
  }
}

int main(void) {
  static char setting[] = "WORDS=aaa";
  static char words[N][8];
  across_barrier(words);
  as_key(words, words);
  in_critical(words);
  in_environment(setting);
  for (int i = 0; i < N; i += 37) printf("%ld\n", out[i]);
}
