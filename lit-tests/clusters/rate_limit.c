// An imitation of Slurm's limit on the rate of requests: one step starts in each second and a half. The last node waits for
// longer than the timeouts, and still is not started again, which would put it at the end of the queue.
// RUN: rm -rf %t && mkdir %t && cd %t && omr-cc -O2 %s -o program
// RUN: %on_workers env OMR_ENGINE=slurm PATH=%S/Inputs/limited:$PATH SLURM_JOB_NODELIST='a b c d e f' STEPS=%t/steps \
// RUN:   OMR_NODE_TIMEOUT=6 OMR_CLUSTER_TIMEOUT=6 ./program %t.stats | grep -x 'all have joined'
// RUN: sort steps | diff - <(printf -- '--nodelist=%%s\n' a b c d e f)
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **arguments) {
  char command[4096];
  snprintf(command, sizeof command, "grep -q '\"workers\":6' %s", arguments[1]);
  do {
    double sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
    for (int i = 0; i < 100000000; i++) sum += 1.0 / (i + 1);
    usleep(200000);
  } while (system(command));
  puts("all have joined");
}
