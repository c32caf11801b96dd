// RUN: %like_openmp %s --levels=-O2 --needs-host
// A descriptor keeps leading to its file, whatever becomes of the name.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { N = 8 };

static void put(const char *name, const char *text) {
  FILE *file = fopen(name, "w");
  fputs(text, file);
  fclose(file);
}

int main(void) {
  int opened[N];
  char names[N][8], got[N][8] = {0};
  for (int i = 0; i < N; i++) sprintf(names[i], "%d", i), put(names[i], "old"), opened[i] = open(names[i], O_RDONLY);
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    if (i == 2) put("other", "new"), rename("other", names[i]);
    if (i == 5) unlink(names[i]), put(names[i], "new");
    pread(opened[i], got[i], 3, 0);
  }
  for (int i = 0; i < N; i++) puts(got[i]);
}
