// RUN: omr-cc -O2 %s -o %t
// RUN: not env OMR_ENGINE=proceses %t 2>&1 | FileCheck %s --check-prefix=ENGINE --implicit-check-not=started
// ENGINE: omr: error: OMR_ENGINE is "proceses"; set it to {{.*}} [OMR301]
// RUN: not env OMR_STATS=%t.missing/stats %t 2>&1 | FileCheck %s --check-prefix=STATS --implicit-check-not=started
// STATS: OMR_STATS names {{.*}} [OMR301]
// RUN: rm -f %t.stats; env OMR_ENGINE=off OMR_STRICT=1 OMR_STATS=%t.stats %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "off" and fallback is None'
// RUN: rm -f %t.stats; env OMR_STATS=%t.stats %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "threads" and bytes_in == 0 and seconds > 0'
// CHECK: started 2
// A misspelt name is pointed out once, and neither workers nor other software's names add to that.
// RUN: %on_workers env OMR_WORKER=2 OMR_HOME=/ %t 2>&1 | FileCheck %s --check-prefix=NAME --implicit-check-not=warning
// NAME: omr: warning: OMR_WORKER is no setting, and is ignored; write OMR_WORKERS [OMR301]
// A team smaller than the pool is pointed out once.
// RUN: %on_workers env OMR_WORKERS=4 %t 2>&1 | FileCheck %s --check-prefix=TEAM --implicit-check-not=note
// TEAM: note: {{.*}} raise OMP_NUM_THREADS{{.*}} [OMR311]
// Without workers the host's threads do the work.
// RUN: rm %t.stats; (ulimit -f 100; env OMR_ENGINE=processes OMR_PLACEMENT=engine OMR_STATS=%t.stats %t) 2> %t.err | FileCheck %s
// RUN: %stats %t.stats 'engine == "threads" and "OMR307" in fallback' && grep -c OMR307 %t.err | grep -x 1
// Without address randomisation, as under a debugger, workers still find room.
// RUN: if setarch -R true; then %on_workers setarch -R %t | FileCheck %s; fi
// RUN: not omr inspect %s 2>&1 | grep OMR140
#include <omp.h>
#include <stdio.h>

int main(void) {
  int seen[2] = {0};
  printf("started ");
  for (int round = 0; round < 2; round++)
#pragma omp mapreduce num_threads(2)
    seen[omp_get_thread_num()]++;
  printf("%d\n", seen[1]);
}
