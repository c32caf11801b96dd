// Under `ulimit -f`, OpenMR's own writes fail without a signal, and the program's still get it.
// RUN: omr-cc -O2 %s -o %t
// RUN: head -c 200000 /dev/zero > %t.full
//
// The worker does not fit, nor does another line of the statistics, nor in the second run a warning.
// RUN: (ulimit -f 100; env OMR_ENGINE=processes OMR_PLACEMENT=engine OMR_STATS=%t.full %t) 2>&1 | FileCheck %s --check-prefixes=WARNED,SUM
// RUN: (ulimit -f 100; env OMR_ENGINE=mpi OMR_PLACEMENT=engine %t 2>> %t.full) | FileCheck %s --check-prefix=SUM
// WARNED-DAG: no worker can be started: {{.*}} `ulimit -f`{{.*}} [OMR307]
// WARNED-DAG: OMR_STATS names {{.*}} File too large{{.*}} [OMR301]
// SUM: sum 499500
//
// The worker fits, but its view of the host's memory does not.
// RUN: (ulimit -f 1000000; env OMR_ENGINE=processes OMR_PLACEMENT=engine %t) 2>&1 | FileCheck %s --check-prefix=WINDOW
// WINDOW: a worker cannot map {{.*}} `ulimit -f` [OMR307]
// WINDOW-NEXT: sum 499500
//
// RUN: (ulimit -c 0 -f 100; env OMR_ENGINE=processes OMR_PLACEMENT=engine %t %t.full || echo "ended by $(kill -l $?)") 2>&1 | FileCheck %s --check-prefixes=SUM,OWN
// OWN: ended by XFSZ
//
// Datasets have no fallback, so they stop the program with a message.
// RUN: omr-cc -O2 -DDATASET %s -o %t.data
// RUN: (ulimit -f 100; env OMR_STORE=%t.store not %t.data) 2>&1 | FileCheck %s --check-prefix=DATASET
// DATASET: error: datasets cannot be mapped: {{.*}} `ulimit -f` [OMR312]
#include <stdio.h>

#ifdef DATASET
#pragma omp mapreduce data create
long cells[1000 : nodes];
#else
long cells[1000];
#endif

int main(int argc, char **argv) {
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++) sum += cells[i] = i;
  printf("sum %ld\n", sum);
  fflush(stdout);
  if (argc > 1) fputs("more", fopen(argv[1], "a"));
}
