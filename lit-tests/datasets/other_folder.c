// Workers that see another folder at the store's path write nothing there, also if they started before the store was made.
// RUN: omr-cc -O2 %s -o %t; rm -rf %t.store
// RUN: not env OMR_ENGINE=processes OMR_STRICT=1 OMR_STORE=%t.store %t 2>&1 | FileCheck %s
// CHECK: dataset "made": a node does not see the host's store
#include <omr.h>
#include <stdlib.h>

#pragma omp mapreduce data
int absent[10];

static void fill(int *cells) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) cells[i] = i;
}

int main(void) {
  fill(malloc(400));
  int *made = omr_data(int, "made", OMR_CREATE, 100);
  if (system("rm -r \"$OMR_STORE\"")) return 0;
  fill(made);
}
