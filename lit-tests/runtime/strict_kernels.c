// Settings of the kernel that sites choose, each made in a namespace of the test's own.
// REQUIRES: root
// RUN: omr-cc -O2 %s -o %t && %t argument > %t.wanted

// RUN: if [ -e /proc/sys/vm/memfd_noexec ]; then \
// RUN:   %on_workers unshare --pid --fork --mount-proc sh -c 'echo 1 > /proc/sys/vm/memfd_noexec && %t argument' | diff - %t.wanted; fi

// Randomisation can only be turned off for the whole machine. So this imitates it: the processes have it turned off, and
// read that the machine has.
// RUN: echo 0 > %t.level
// RUN: %on_workers unshare --mount sh -c 'mount --bind %t.level /proc/sys/kernel/randomize_va_space && setarch -R %t argument' \
// RUN:   | diff - %t.wanted
// RUN: %stats %t.stats 'engine == "processes" and retries == 0'
#include <stdio.h>
#include <stdlib.h>

long global[1000];

int main(int count, char **arguments) {
  long local[100000], *heap = malloc(1000 * sizeof *heap);
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) global[i] = heap[i] = local[i * 100] = i * arguments[1][i % 8] + !getenv("PATH");
  printf("%ld %ld %ld\n", global[7], heap[500], local[99900]);
}
