// A killed worker's whole batch runs again from clean memory, so nothing is added or printed twice.
// RUN: omr-cc -O2 -fomr-safe=unlink,kill,getpid %s -o %t
// RUN: for workers in 1 2; do \
// RUN:   touch %t.a %t.b; %on_workers env OMR_WORKERS=$workers %t %t.a %t.b | FileCheck %s --implicit-check-not=row || exit 1; \
// RUN:   %stats %t.stats 'engine == "processes" and retries > 0' || exit 1; \
// RUN: done
// CHECK: row 10
// CHECK-NEXT: 499500 1000 1000
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "Inputs/first_time.h"

int main(int argc, char **argv) {
  static int counts[1000];
  long sum = 0, total = 0, ones = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++) {
    counts[i] += 1;
    sum += i;
    if (i == 10) printf("row %d\n", i);
    if ((i == 600 && is_first_time(argv[1])) || (i == 990 && is_first_time(argv[2]))) kill(getpid(), SIGKILL);
  }
  for (int i = 0; i < 1000; i++) { total += counts[i]; ones += counts[i] == 1; }
  printf("%ld %ld %ld\n", sum, total, ones);
}
