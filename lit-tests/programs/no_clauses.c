// RUN: %like_openmp %s
// No clauses: rows behind pointers, a linked list, a global, the caller's stack and a mapped file.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct node { long weight; struct node *next; };
static long scale = 1;

static void update(long **rows, int n, const struct node *list, const int *lookup, const long *file) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) {
      long total = lookup[j % 16] + file[(i * 31 + j) % 4096];
      for (const struct node *p = list; p; p = p->next) total += p->weight;
      rows[i][j] += scale * total;
    }
}

int main(void) {
  enum { N = 700 };
  long **rows = malloc(N * sizeof *rows);
  for (int i = 0; i < N; i++) {
    rows[i] = malloc((i + 1) * sizeof **rows);
    for (int j = 0; j <= i; j++) rows[i][j] = i - j;
  }
  struct node *list = NULL;
  for (int k = 0; k < 20; k++) {
    struct node *p = malloc(sizeof *p);
    *p = (struct node){k * k, list};
    list = p;
  }
  int lookup[16];
  for (int k = 0; k < 16; k++) lookup[k] = 3 * k;
  FILE *f = tmpfile();
  for (long k = 0; k < 4096; k++) fwrite(&k, sizeof k, 1, f);
  fflush(f);
  const long *file = mmap(NULL, 4096 * sizeof(long), PROT_READ, MAP_PRIVATE, fileno(f), 0);
  scale = 3;

  update(rows, N, list, lookup, file);

  unsigned long hash = 0;
  for (int i = 0; i < N; i++)
    for (int j = 0; j <= i; j++) hash = hash * 1000003 + rows[i][j];
  printf("%lx\n", hash);
}
