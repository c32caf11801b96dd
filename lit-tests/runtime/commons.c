// Workers on one machine share one copy of what they only read, and a write to it stays with its own worker.
// RUN: omr-cc -O2 %s -o %t && env OMR_ENGINE=off %t > %t.wanted
// RUN: %on_workers env OMR_WORKERS=4 OMR_RESIDENT=0 %t 2> %t.sizes | diff - %t.wanted
// RUN: %stats %t.stats 'workers == 4' 'index != 0 or 32 << 20 < bytes_in < 36 << 20' 'index != 1 or bytes_in < 4 << 20'
// RUN: FileCheck %s < %t.sizes
// RUN: %on_workers env OMR_WORKERS=4 OMR_RESIDENT=always %t | diff - %t.wanted
// RUN: %on_workers env OMR_WORKERS=3 OMR_ADVERSE=1 OMR_TASKS=6 %t | diff - %t.wanted

// Old contents do not pile up.
// CHECK: the commons hold {{3[2-5]}} MiB
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { N = 4 << 20 };

static unsigned long look_up(const unsigned long *table) {
  unsigned long sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < 64; i++)
    for (long k = i; k < N; k += 512) sum += table[k] * (k + 1);
  return sum;
}

static long commons_mebibytes(void) {
  long bytes = 0;
  DIR *folder = opendir("/proc/self/fd");
  for (struct dirent *each; (each = readdir(folder));) {
    char name[64] = "";
    struct stat status;
    readlinkat(dirfd(folder), each->d_name, name, sizeof name - 1);
    if (strstr(name, "omr-commons") && !fstatat(dirfd(folder), each->d_name, &status, 0)) bytes += status.st_blocks * 512;
  }
  return bytes >> 20;
}

int main(void) {
  unsigned long *table = malloc(N * sizeof *table);
  for (long k = 0; k < N; k++) table[k] = k * k + 1;
  for (int round = 0; round < 6; round++) {
    printf("%lx\n", look_up(table));
    printf("%lx\n", look_up(table));
#pragma omp mapreduce for
    for (long k = 0; k < N; k += 512) table[k] = table[k] * 3 + table[(k + N / 2) % N + 1];
    // Every other round brings an earlier content back.
    for (long k = 1; k < N; k += round < 3 ? 512 : 512 * 48) table[k] ^= 0xff;
  }
  printf("%lx\n", look_up(table));
  fprintf(stderr, "the commons hold %ld MiB\n", commons_mebibytes());
}
