// OMR_ADVERSE: every task starts from the host's memory, the last first, on the workers in turn.
// RUN: omr-cc -O2 -fomr-safe=kill,getpid,unlink %s -o %t
// RUN: export OMR_ADVERSE=1 OMR_TASKS=12 OMR_WORKERS=3
// RUN: %on_workers %t | FileCheck %s
// RUN: %stats %t.stats 'task_counts == [4, 4, 4]' \
// RUN:   '[s["tasks"] for s in sorted(spans, key=lambda s: s["from"]) if s["compute"]] == [[t, t + 1] for t in range(11, -1, -1)]'
// CHECK: sum 66
//
// One worker would not otherwise see that two tasks write one place.
// RUN: %on_workers env OMR_WORKERS=1 not %t race 2>&1 | grep OMR302
//
// RUN: touch %t.marker; %on_workers %t kill %t.marker | FileCheck %s
// RUN: %stats %t.stats 'retries == 1'
// RUN: %on_workers not %t crash 2>&1 | grep 'iteration 7 crashed 4 times.*OMR303'
// RUN: (%on_workers %t exit || echo "status $?") | FileCheck %s --check-prefix=EXIT --implicit-check-not=row
// EXIT: row 3
// EXIT-NEXT: row 4
// EXIT-NEXT: status 4
#include <signal.h>
#include <stdlib.h>

#include "Inputs/first_time.h"

int cells[12], *targets[12];

int main(int argc, char **argv) {
  char mode = argc > 1 ? *argv[1] : 0;
  for (int i = 0; i < 12; i++) targets[i] = mode == 'c' && i == 7 ? NULL : &cells[mode == 'r' ? 0 : i];
#pragma omp mapreduce for
  for (int i = 0; i < 12; i++) {
    *targets[i] = i;
    if (mode == 'k' && i == 5 && is_first_time(argv[2])) kill(getpid(), SIGKILL);
    if (mode == 'e' && i >= 3) printf("row %d\n", i);
    if (mode == 'e' && i >= 4) exit(i);
  }
  int sum = 0;
  for (int i = 0; i < 12; i++) sum += cells[i];
  printf("sum %d\n", sum);
}
