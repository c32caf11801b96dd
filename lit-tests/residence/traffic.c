// RUN: omr-cc -O2 -g %s -o %t && env OMR_ENGINE=off %t > %t.wanted
// RUN: %on_workers env OMR_WORKERS=3 %t | diff - %t.wanted
// RUN: %stats %t.stats 'resident == (index >= 2)' 'len(nodes) == 3 or index < 2' \
// RUN:   'index < 16 or bytes_out < 300_000 and 0 < bytes_between_nodes < 1_000_000'
// RUN: omr report %t.stats | FileCheck %s
// RUN: %on_workers env OMR_WORKERS=3 OMR_PEERS=0 %t | diff - %t.wanted
// RUN: %stats %t.stats 'resident == (index >= 2)' 'bytes_between_nodes == 0' 'index < 16 or bytes_out < 1_000_000'
// RUN: %on_workers env OMR_WORKERS=3 OMR_RESIDENT=0 %t | diff - %t.wanted
// RUN: %stats %t.stats 'not resident and bytes_out > 1_000_000'
// A warm step moves only its edges, and the report names the code that fetches more.
#include "Inputs/grid.h"

// CHECK: between nodes, data stayed on the nodes in 22
// CHECK: pulled home before it by `look` at traffic.c:[[@LINE+2]] (1 time
__attribute__((noinline)) static void look(int step, unsigned long *grid) {
  if (step == 7) printf("%lu\n", grid[ROWS * COLUMNS / 2]);
}

int main(void) { printf("%lu\n", run(look)); }
