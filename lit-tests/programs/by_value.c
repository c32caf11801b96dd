// RUN: %like_openmp %s
// A recursive search changes its own copy of a structure, and a `critical` block reads that copy.
#include <stdio.h>

struct model { long choices[6], cost; };
struct model winner = {.cost = 1 << 30};

static void search(struct model model, int depth) {
  if (depth == 6) {
#pragma omp critical
    if (model.cost < winner.cost) winner = model;
    return;
  }
  model.cost += (model.cost * 7 + depth) % 11;
  for (model.choices[depth] = 0; model.choices[depth] < 2; model.choices[depth]++, model.cost++) search(model, depth + 1);
}

int main(void) {
  struct model start = {.cost = 100};
#pragma omp mapreduce for
  for (int i = 0; i < 20; i++) {
    search(start, 5);
    search((struct model){{i}, 60 - i}, 1);
  }
  printf("%ld %ld\n", winner.cost, winner.choices[0]);
}
