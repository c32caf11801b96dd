// RUN: omr-cc -O2 %s -o %t 2>&1 | FileCheck %s --check-prefix=BUILD
// RUN: timeout 60 %t own | FileCheck %s --check-prefixes=CHECK,OWN
// RUN: %on_workers env OMR_WORKERS=2 %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and len(nodes) == 2'
// A loop that waits for a flag ends, whether a signal handler, another thread or one of its own iterations sets it.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t is_warned;
static volatile int may_go, is_found;

static void warn(int signal) { is_warned = 1; }

static void *release(void *unused) {
  usleep(500000);
  may_go = 1;
  return NULL;
}

int main(int count, char **arguments) {
  int ended = 0;
  signal(SIGALRM, warn);
  alarm(1);
#pragma omp mapreduce for reduction(+ : ended)
  for (int i = 0; i < 8; i++) {
    while (!is_warned) usleep(1000);
    ended += is_warned;
  }
  pthread_t releaser;
  pthread_create(&releaser, NULL, release, NULL);
#pragma omp mapreduce for reduction(+ : ended)
  for (int i = 0; i < 8; i++) {
    int copies[2] = {0};
    while (!copies[count % 2]) copies[count % 2] = may_go;
    ended++;
  }
  // CHECK: 16 ended
  printf("%d ended\n", ended);
  if (count == 1) return 0;
  // BUILD: .c:[[@LINE+1]]:{{.*}} signal through the `volatile` `is_found`{{.*}} [OMR206]
#pragma omp mapreduce for num_threads(2)
  for (int i = 0; i < 2; i++) {
    if (i == 1) is_found = 1;
    while (!is_found) {}
  }
  // OWN: found
  puts("found");
}
