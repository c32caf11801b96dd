// RUN: omr-c++ -O2 %s -o %t
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 not %t library | FileCheck %s --check-prefix=TEXT
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 not %t terminate | FileCheck %s --check-prefix=TEXT
// RUN: env OMR_ENGINE=threads OMP_NUM_THREADS=3 OMR_STRICT=1 not %t critical | FileCheck %s --check-prefix=UPDATE
// RUN: env OMR_ENGINE=processes OMR_STRICT=1 not %t critical | FileCheck %s --check-prefix=UPDATE
// TEXT: row 70 is bad
// UPDATE: row 70 was noted
#include <cstdio>
#include <cstdlib>
#include <err.h>
#include <exception>
#include <unistd.h>

int is_bad[100], bad_row = -1, failures[4], count;

int main(int, char **arguments) {
  char way = arguments[1][0];
  is_bad[70] = 1;
  std::set_terminate([] { exit(3); });
  if (way == 'c') {
    atexit([] { printf("row %d was noted\n", bad_row); });
#pragma omp mapreduce for
    for (int i = 0; i < 100; i++) {
      // So that the block is recorded, and does not run in place.
      if (i == 0) usleep(100000);
      if (!is_bad[i]) continue;
#pragma omp atomic write
      bad_row = i;
#pragma omp critical
      if (failures[count++] = i) exit(3);
    }
  }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (is_bad[i]) {
      printf("row %d is bad\n", i);
      way == 't' ? std::terminate() : errx(3, "giving up");
    }
}
