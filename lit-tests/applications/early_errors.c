// Standard error appears while tasks run, and once, although a worker dies after it has printed.
// RUN: omr-cc -O2 -fomr-safe=access,kill,getpid,unlink %s -o %t && rm -f %t.seen && touch %t.fatal
// RUN: %on_workers env OMR_WORKERS=2 %t %t.seen %t.fatal 2>&1 > %t.out | while read line; do echo "$line"; touch %t.seen; done > %t.errors
// RUN: sort %t.errors | FileCheck %s --implicit-check-not=task
// RUN: grep -x 'all done' %t.out && %stats %t.stats 'engine == "processes" and host_tasks == 0 and retries > 0'
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char seen[4096], fatal[4096];
  snprintf(seen, sizeof seen, "%s", argv[1]), snprintf(fatal, sizeof fatal, "%s", argv[2]);
#pragma omp mapreduce for firstprivate(seen, fatal)
  for (int i = 0; i < 2; i++) {
    // CHECK-COUNT-2: task 0 begins
    // CHECK-NEXT: task 0 ends
    // CHECK-COUNT-2: task 1 begins
    // CHECK-NEXT: task 1 ends
    for (int k = 0; k < 2; k++) fprintf(stderr, "task %d ", i), puts("between"), fputs("begins\n", stderr);
    while (access(seen, F_OK) != 0) usleep(10000);
    if (unlink(fatal) == 0) kill(getpid(), SIGKILL);
    fprintf(stderr, "task %d ends\n", i);
  }
  puts("all done");
}
