// RUN: %like_openmp %s --levels=-O2
// Files and shared mappings change behind the program's back, and mappings come and go between entries.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static long total(const long *values, long *copy, int n) {
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < n; i++) sum += copy[i] = values[i] + 1;
  return sum;
}

int main(void) {
  enum { N = 30000, BYTES = N * sizeof(long) };
  int file = fileno(tmpfile());
  if (ftruncate(file, BYTES)) return 1;
  // Mapped past the end of the file.
  long *shared = mmap(NULL, 2 * BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), value;
  for (long round = 1; round < 6; round++) {
    long *copy = mmap(NULL, round * BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pwrite(file, &round, 8, round * 40000) != 8) return 2;
    printf("%ld ", total(shared, copy, N));
    mprotect(copy, BYTES, PROT_READ);
    printf("%ld ", total(copy, shared, N));
    munmap(copy, round * BYTES);
    if (pread(file, &value, 8, 80000) != 8) return 3;
    printf("%ld\n", value);
  }
}
