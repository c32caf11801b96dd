// Without OMR_STRICT, a long loop starts on the host and moves to the engine, with the same bits. Short loops, and loops
// that do little with much data, never leave.
// RUN: omr-cc -O2 %s -o %t && %t > %t.wanted
// DEFINE: %{auto} = env OMR_STRICT= %t 2> %t.errors | diff - %t.wanted
// RUN: %on_workers %{auto} && not grep . %t.errors
// RUN: %stats %t.stats 'engine == ("processes" if index == 2 else "threads")' 'fallback is None' \
// RUN:   'index != 2 or nodes[0] == "host" and len(nodes) > 1 and sum(task_counts) == tasks'

// The host's cores go on working beside a cluster.
// RUN: echo node > %t.hosts && %on_nodes %{auto} && not grep . %t.errors
// RUN: %stats %t.stats 'index != 2 or engine == "mpi" and nodes == ["host", "node"] and workers == 2'

// An engine that cannot start costs a warning.
// RUN: rm %t.hosts && %on_nodes %{auto} && grep 'host file.*OMR307' %t.errors
// RUN: %stats %t.stats 'engine == "threads"'

// What the workers cannot do is finished on the host, and no iteration counts twice.
// RUN: %t asking > %t.wanted && %on_workers env OMR_STRICT= %t asking 2> %t.errors | diff - %t.wanted
// RUN: grep "runs on the host's threads.*OMR305" %t.errors
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { N = 1 << 22, STEPS = 3000 };

int main(int count, char **arguments) {
  double sum = 0, *values = calloc(N, sizeof *values), *steps = calloc(STEPS, sizeof *steps);
#pragma omp mapreduce for num_threads(2)
  for (int i = 0; i < 100; i++)
    for (int j = 0; j < i; j++) steps[i] += j;
#pragma omp mapreduce for num_threads(2)
  for (int i = 0; i < N; i += 8)
    for (int j = 0; j < 8; j++) values[i + j] += i;
  // It waits, so that its length does not depend on the machine.
#pragma omp mapreduce for reduction(+ : sum) num_threads(2) schedule(dynamic)
  for (int i = 0; i < STEPS; i++) {
    usleep(2000);
    sum += steps[i] += 1.0 / (i + 3);
    if (count > 1) steps[i] += getppid() > 0;
    if (i % 500 == 0) printf("%d\n", i);
  }
  double weighted = values[N - 1];
  for (int i = 0; i < STEPS; i++) weighted += steps[i] * i;
  printf("%a %a\n", sum, weighted);
}
