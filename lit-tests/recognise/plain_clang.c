// RUN: clang -O2 -fopenmp -fpass-plugin=%plugin $(omr config --cflags) %s $(omr config --libs) -o %t
// RUN: %on_workers %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and len(entries) == 2' 'region.endswith("plain_clang.c:" + ["12", "18"][index])'
// Under another compiler the tag is nothing.
// RUN: gcc -fopenmp $(omr config --cflags | cut -d' ' -f1) %s -o %t.gcc && %t.gcc | FileCheck %s
#include <omp.h>
#include <omr.h>
#include <stdio.h>

int main(void) {
  long sum = 0, team = 0;
#pragma omp parallel for OMR_MAPREDUCE reduction(+:sum)
  for (int i = 0; i < 1000; i++) sum += i;
#pragma omp parallel OMR_MAPREDUCE if(0)
  sum++;
#pragma omp parallel
  (void)0;
#pragma omp parallel OMR_MAPREDUCE_THREADS(5) reduction(+:team)
  team += omp_get_num_threads();
  // CHECK: 499501 25
  printf("%ld %ld\n", sum, team);
}
