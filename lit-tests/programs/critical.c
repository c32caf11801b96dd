// RUN: %like_openmp %s
// Critical blocks replay in task order, so even order-sensitive ones give the serial result.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node { int value; struct node *next; };

int main(void) {
  enum { N = 5000 };
  int *score = malloc(N * sizeof *score), found[N], count = 0, best = -1, route[4], *grown = NULL, length = 0;
  long totals[16] = {0}, sum = 0;
  struct node *head = NULL;

#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    int mine[4] = {i, i + 1, i % 7, -i};
    score[i] = i * 7919 % 4999;
#pragma omp critical(best)
    if (score[i] > best) {
      best = score[i];
      memcpy(route, mine, sizeof route);
      printf("better at %d\n", i);
    }
    if (i % 97 == 0) {
#pragma omp critical(list)
      found[count++] = i;
    }
#pragma omp critical(sum)
    sum += i;
  }
  printf("%d %d %d %d %d %ld\n", best, route[0], route[2], count, found[count - 2], sum);

#pragma omp mapreduce for
  for (int i = 0; i < 300; i++) {
    struct node *node = malloc(sizeof *node);
    node->value = i * i;
#pragma omp critical
    {
      node->next = head;
      head = node;
    }
  }
  for (struct node *next; head; head = next) {
    printf("%d ", head->value);
    next = head->next;
    free(head);
  }

// The two targets are sometimes one.
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) {
    long *p = totals + i % 7, *q = totals + i % 5;
#pragma omp critical
    { long x = *p, y = *q; *p = x + 1; *q = y + 1; }
  }

#pragma omp mapreduce
  {
    long *mine = calloc(16, sizeof *mine);
    int *picked = malloc(N * sizeof *picked), picks = 0;
#pragma omp for nowait
    for (int i = 0; i < N; i++) {
      mine[score[i] % 16]++;
      if (score[i] % 500 == 0) picked[picks++] = i;
    }
#pragma omp critical
    {
      for (int k = 0; k < 16; k++) totals[k] += mine[k];
      grown = realloc(grown, (length + picks + 1) * sizeof *grown);
      memcpy(grown + length, picked, picks * sizeof *picked);
      length += picks;
    }
    free(mine);
    free(picked);
  }
  for (int k = 0; k < length; k++) printf("%d ", grown[k]);
  printf("%ld %ld\n", totals[0], totals[15]);
  free(grown);
}
