// By default datasets take an eighth of the memory that the cgroup allows. Its files are imitated, for both versions.
// REQUIRES: mounts
// RUN: omr-cc -O2 %s -o %t; rm -rf %t.store; export OMR_STORE=%t.store OMR_ENGINE=threads; %t write
// DEFINE: %{peak_under} = unshare -rm sh -c 'mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory && \
// DEFINE:   echo $(($1 << 20)) | tee memory.max > memory/memory.limit_in_bytes && %t' sh
// RUN: test $(%{peak_under} 256) -lt 48
// RUN: test $(%{peak_under} 4096) -gt 96
// RUN: rm -r %t.store
#include <omr.h>
#include <stdio.h>
#include <sys/resource.h>

enum { N = (96 << 20) / sizeof(long) };

/* Prints the peak of its memory in MiB, having read the dataset. */
int main(int count, char **arguments) {
  if (count > 1) {
    long *cells = omr_data(long, "cells", OMR_CREATE, N);
#pragma omp mapreduce for
    for (long i = 0; i < N; i++) cells[i] = i;
    return 0;
  }
  const long *cells = omr_data(long, "cells", 0, N);
  long sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < N; i++) sum += cells[i];
  if (sum != N * (N - 1L) / 2) return 1;
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss >> 10);
}
