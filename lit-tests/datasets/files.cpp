// Datasets can be passed to the C library's and C++'s file calls, though they are larger than the cache.
// RUN: export OMR_STORE=%t.store OMR_WORKER_MEMORY=32M; head -c 40000000 /dev/urandom > %t.in
// RUN: for flags in '-O0 -no-pie -fno-pie' '-O2 -D_FORTIFY_SOURCE=2 -Wl,-z,now'; do \
// RUN:   rm -rf %t.store; omr-c++ $flags -Wall -Werror %s -o %t && %t %t.in %t.1 %t.2 %t.3 && \
// RUN:   cmp %t.in %t.1 && cmp %t.in %t.2 && cmp %t.in %t.3 && omr data get c - | cmp - %t.in || exit 1; \
// RUN: done
// RUN: rm -r %t.in %t.[123] %t.store
#include <complex>
#include <cstdio>
#include <fcntl.h>
#include <fstream>
#include <unistd.h>

struct Pair { int first, second; };

namespace data {
#pragma omp mapreduce data create
Pair a[5000000:nodes], b[5000000];
}

int main(int, char **argv) {
#pragma omp mapreduce data create
  char c[40000000];
  using namespace data;
  FILE *out = fopen(argv[2], "wb");
  if (fread(a, sizeof *a, 5000001 - 1, fopen(argv[1], "rb")) != 5000000 || fwrite(a, 8, 5000000, out) != 5000000) return 1;
  if (pread(open(argv[1], O_RDONLY), b, sizeof b, 0) != sizeof b || write(creat(argv[3], 0600), b, sizeof b) != sizeof b) return 2;
  return fclose(out) || !std::ifstream(argv[1]).read(c, sizeof c) || !std::ofstream(argv[4]).write(c, sizeof c);
}
