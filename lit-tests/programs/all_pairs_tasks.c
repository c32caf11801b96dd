// RUN: %like_openmp %s
// All-pairs alignment: a triangular loop whose work is done in tasks, over globals behind pointers.
#include <stdio.h>
#include <stdlib.h>

int count = 40, *length, *scores;
char **sequence;

static int distance(const char *a, int n, const char *b, int m) {
  int *row = malloc((m + 1) * sizeof *row);
  for (int j = 0; j <= m; j++) row[j] = j;
  for (int i = 1; i <= n; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= m; j++) {
      int best = diagonal + (a[i - 1] != b[j - 1]);
      diagonal = row[j];
      if (row[j] + 1 < best) best = row[j] + 1;
      if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
      row[j] = best;
    }
  }
  int result = row[m];
  free(row);
  return result;
}

int main(void) {
  unsigned seed = 1;
  length = malloc(count * sizeof *length);
  sequence = malloc(count * sizeof *sequence);
  scores = calloc(count * count, sizeof *scores);
  for (int s = 0; s < count; s++) {
    sequence[s] = malloc(length[s] = 100 + 7 * s);
    for (int k = 0; k < length[s]; k++) sequence[s][k] = "ACGT"[(seed = seed * 1103515245 + 12345) >> 30];
  }
  int i, j;
#pragma omp mapreduce
  {
#pragma omp for schedule(dynamic) private(i, j)
    for (i = 0; i < count; i++)
      for (j = i + 1; j < count; j++) {
#pragma omp task untied firstprivate(i, j)
        scores[i * count + j] = distance(sequence[i], length[i], sequence[j], length[j]);
      }
  }
  unsigned long hash = 0;
  for (i = 0; i < count * count; i++) hash = hash * 31 + scores[i];
  printf("%lx\n", hash);
}
