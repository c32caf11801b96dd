/* Each iteration reads a file of numbers, spends SIZE steps on each, and writes a file of results. */
#include <stdlib.h>

#include "churn.h"
#include "timing.h"

enum { FILES = 200, LINES = 2000 };

static char folder[] = "/tmp/omr-bench-XXXXXX";

static const char *path_of(char *path, int file, const char *kind) {
  sprintf(path, "%s/%d.%s", folder, file, kind);
  return path;
}

static void convert(void) {
#pragma omp mapreduce for schedule(dynamic)
  for (int file = 0; file < FILES; file++) {
    char path[64];
    FILE *in = fopen(path_of(path, file, "in"), "r"), *out = fopen(path_of(path, file, "out"), "w");
    for (unsigned long number; fscanf(in, "%lu", &number) == 1;) fprintf(out, "%lx\n", churn(number, SIZE));
    fclose(in), fclose(out);
  }
}

static unsigned long collect(void) {
  unsigned long checksum = 0;
  char path[64];
  for (int file = 0; file < FILES; file++) {
    FILE *out = fopen(path_of(path, file, "out"), "r");
    for (unsigned long result; fscanf(out, "%lx", &result) == 1;) checksum = checksum * 31 + result;
    fclose(out), remove(path), remove(path_of(path, file, "in"));
  }
  return remove(folder), checksum;
}

int main(void) {
  char path[64];
  if (!mkdtemp(folder)) return perror(folder), 1;
  for (int file = 0; file < FILES; file++) {
    FILE *in = fopen(path_of(path, file, "in"), "w");
    for (int line = 0; line < LINES; line++) fprintf(in, "%d\n", file * LINES + line);
    fclose(in);
  }
  TIME(convert(), convert(), collect());
}
