// RUN: omr-cc -O2 %s -o %t
// RUN: for engine in threads processes; do \
// RUN:   not --crash env OMR_ENGINE=$engine OMR_STRICT=1 %t 2>&1 | FileCheck %s --implicit-check-not=row --implicit-check-not=Assertion || exit 1; \
// RUN: done
// RUN: not --crash env OMR_ENGINE=processes OMR_STRICT=1 %t 2>&1 | grep 'assertion.c:.*aborted within iterations.*OMR303'
// CHECK: row 100
// CHECK-NEXT: assertion.c.tmp: {{.*}}assertion.c:[[@LINE+8]]: int main(void): Assertion `i % 400 != 399' failed.
#include <assert.h>
#include <stdio.h>

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) {
    if (i % 400 == 100) fprintf(stderr, "row %d\n", i);
    assert(i % 400 != 399);
  }
}
