// A task that reads a clock gives other results when it runs again. Its memory and its reduction come from one run.
// RUN: omr-cc -O2 -fomr-safe=unlink,kill,getpid %s -o %t
// RUN: touch %t.marker && %on_workers env OMR_WORKERS=1 %t %t.marker && %stats %t.stats 'retries > 0'
// The same where the host's threads take back what they have handed over.
// RUN: rm %t.stats; env OMR_ENGINE=processes OMR_STATS=%t.stats %t %t.marker race
// RUN: %stats %t.stats '"OMR302" in fallback and engine == "threads"'
#include <omp.h>
#include <signal.h>
#include <unistd.h>

#include "Inputs/first_time.h"

int main(int count, char **arguments) {
  static long stamps[400];
  long total = 0, left = 0;
#pragma omp mapreduce for reduction(+ : total)
  for (int i = 0; i < 400; i++) {
    total += stamps[i] = omp_get_wtime() * 1e6;
    if (i == 390 && is_first_time(arguments[1])) kill(getpid(), SIGKILL);
    if (count > 2) left = i + 1, usleep(10000 * omp_get_num_procs());
  }
  for (int i = 0; i < 400; i++) total -= stamps[i];
  return total != 0 || (count > 2 && !left);
}
