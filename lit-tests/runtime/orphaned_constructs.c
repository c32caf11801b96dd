// RUN: clang -fopenmp -c %S/Inputs/orphans.c -o %t.o && omr-cc -O2 %s %t.o -o %t
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 OMP_NUM_THREADS=4 %t | FileCheck %s
// CHECK: awaited 28, filled 64, asked 40 41 42 43 40, levels 192
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

void store_later(int *), fill(int *), ask(int *);
void (*volatile functions[])(int *) = {store_later, fill, ask};
int stored[4], rows[4][16], answers[8], levels[64];

int main(void) {
  int awaited = 0, filled = 0, level_sum = 0;
  void (*function)(int *) = functions[0];
#pragma omp mapreduce reduction(+ : awaited)
  {
    function(&stored[omp_get_thread_num()]);
#pragma omp taskwait
    awaited += stored[omp_get_thread_num()];
  }
  function = functions[1];
#pragma omp mapreduce for
  for (int i = 0; i < 4; i++) {
#pragma omp parallel
    function(rows[i]);
  }
  function = functions[2];
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 0; i < 8; i++) function(&answers[i]);
#pragma omp mapreduce for
  for (int i = 0; i < 1; i++) {
#pragma omp parallel
#pragma omp parallel for
    for (int k = 0; k < 64; k++) usleep(500), levels[k] = omp_get_level();
  }
  for (int i = 0; i < 64; i++) filled += rows[i / 16][i % 16], level_sum += levels[i];
  printf("awaited %d, filled %d, asked %d %d %d %d %d, levels %d\n", awaited, filled, answers[0], answers[1], answers[2],
         answers[3], answers[4], level_sum);
}
