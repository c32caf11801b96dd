// Workers write different bytes of one block, and those merge. The same byte is a conflict, and changes nothing.
// RUN: omr-cc -O2 -fomr-safe=usleep %s -o %t; rm -rf %t.store; export OMR_STORE=%t.store OMR_WORKERS=3
// RUN: %on_workers %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and len(nodes) > 1'
// CHECK: wrong 0, counted 300
// RUN: omr data get cells %t.before
// RUN: not env OMR_ENGINE=processes OMR_STRICT=1 %t clash 2>&1 | FileCheck %s --check-prefix=CLASH
// CLASH: two workers changed element 17 of dataset "cells"{{.*}} [OMR302]
// RUN: omr data get cells - | cmp - %t.before
#include <omr.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rows = 1000, columns = 300, wrong = 0;
  unsigned char *cells = omr_data2(unsigned char, "cells", OMR_BLOCKS | (argc > 1 ? 0 : OMR_CREATE), rows, columns);
  long *count = omr_data(long, "count", OMR_CREATE, 1);
#pragma omp mapreduce for
  for (int j = 0; j < columns; j++) {
    usleep(1000);
    for (int i = 0; i < rows; i++) cells[i * columns + j] += 1 + (i + j) % 200;
    if (argc > 1) cells[17] = 255;
#pragma omp atomic
    ++*count;
  }
  for (int i = 0; i < rows * columns; i++) wrong += cells[i] != 1 + (i / columns + i % columns) % 200;
  printf("wrong %d, counted %ld\n", wrong, *count);
}
