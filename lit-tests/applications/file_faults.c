// A worker that dies has changed no file, and appends keep task order. A commit that cannot write names the file.
// RUN: omr-cc -O2 -fomr-safe=unlink,kill,getpid %s -o %t
// RUN: rm -rf %t.d && mkdir %t.d && cd %t.d && touch marker
// RUN: %on_workers env OMR_WORKERS=2 %t %t.d/marker && %stats %t.stats 'retries > 0 and host_tasks == 0'
// RUN: seq 0 399 | diff - log
// RUN: rm log && %on_workers env OMR_WORKERS=2 not %t %t.d/marker limited 2>&1 | FileCheck %s
// CHECK: error: `{{.*}}/log` cannot be changed as a task asked: File too large{{.*}} [OMR317]
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../runtime/Inputs/first_time.h"

static void append(const char *marker, int count) {
#pragma omp mapreduce for
  for (int i = 0; i < count; i++) {
    FILE *log = fopen("log", "a");
    fprintf(log, "%d\n", i), fclose(log);
    if (i == 390 && is_first_time(marker)) kill(getpid(), SIGKILL);
  }
}

int main(int count, char **arguments) {
  append(arguments[1], 400);
  if (count > 2) {
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2000, 2000});
    append(arguments[1], 400);
  }
}
