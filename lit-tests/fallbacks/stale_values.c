// RUN: %like_openmp %s --levels=-O2 --falls-back OMR303 -DLAZY
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR306 -DAFTER_BARRIER
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR306 -DBRANCHES --same-team
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR306 -DENDLESS
// RUN: %like_openmp %s --levels=-O2 --falls-back OMR201 -DCONVERGING
// RUN: %like_openmp %s --levels=-O2 -DFATAL
// Each region reaches its data by two names, so a task may read a stale value. That must not crash, hang or stand.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 90 };
struct state { double *table, *force; int *parent; } state, *view = &state;
double table[N], force[N], out[N];
int parent[N], errors;

static void meet(void) {
#pragma omp barrier
}

int main(void) {
  double *pulled = state.force = force;
  state.parent = parent;
#pragma omp mapreduce
  {
#if defined LAZY
#pragma omp for
    for (int i = 0; i < N; i++) {
#pragma omp critical
      if (!state.table) table[N - 1] = 7, state.table = table;
      out[i] = view->table[i];
    }
#elif defined AFTER_BARRIER
#pragma omp for
    for (int i = 0; i < N; i++) {
      double pull = view->parent[i] + 1;
#pragma omp atomic
      pulled[N - 1 - i] += pull;
    }
#pragma omp for
    for (int i = 0; i < N; i++) out[i] = view->force[i];
#elif defined BRANCHES
    if (omp_get_thread_num() == 0) {
#pragma omp atomic
      force[0] += 5;
      meet();
    } else {
      meet();
      out[N - omp_get_thread_num()] = view->force[0];
    }
#elif defined ENDLESS
#pragma omp for
    for (int i = 0; i < N; i++) parent[i] = i + 1;
#pragma omp for
    for (int i = 0; i < N; i++) {
      unsigned steps = 0;
      for (int node = i; node != N; node = view->parent[node]) steps++;
      out[i] = steps;
    }
#elif defined CONVERGING
    while (view->force[0] < 3) {
#pragma omp barrier
#pragma omp single
      out[N - 1] = ++force[0];
    }
#elif defined FATAL
#pragma omp for
    for (int i = 0; i < N; i++) {
      if (i == N - 1) {
#pragma omp critical
        printf("%d errors\n", ++errors), exit(2);
      }
      out[i] = i;
    }
#endif
  }
  printf("%g\n", out[N - 1]);
}
