// RUN: omr-cc -O2 %s -o %t -pthread
// RUN: env OMR_ENGINE=threads OMR_STRICT=1 timeout 100 %t | FileCheck %s
// RUN: env OMR_ENGINE=processes OMR_STRICT=1 timeout 100 %t | FileCheck %s
// RUN: env OMR_ENGINE=processes OMR_PLACEMENT=engine timeout 100 %t enters 2>&1 | FileCheck %s --check-prefix=ENTERS
// A block never sees what another thread does under the lock half done.
// CHECK: 40000
// A region that waits for another thread does not keep that from its own region.
// ENTERS: another thread's region has the workers{{.*}}[OMR308]
// ENTERS: 4950
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

volatile int is_done;
long left = 100, right, total;
atomic_int moves, must_stop;

static void *move(void *unused) {
  while (!must_stop) {
#pragma omp critical
    left++, usleep(200), right--, moves++;
    usleep(200);
  }
  return unused;
}

static void *enter(void *unused) {
  long sum = 0;
  usleep(500000);
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < 100; i++) sum += i;
  total = sum, is_done = 1;
  return unused;
}

int main(int count, char **arguments) {
  pthread_t other;
  pthread_create(&other, NULL, count > 1 ? enter : move, NULL);
  if (count > 1) {
#pragma omp mapreduce for
    for (int i = 0; i < 2; i++)
      while (!is_done) usleep(1000);
  } else {
    while (!moves) usleep(100);
#pragma omp mapreduce for
    for (int i = 0; i < 400; i++) {
      usleep(20);
#pragma omp critical
      total += left + right;
    }
  }
  must_stop = 1;
  pthread_join(other, NULL);
  printf("%ld\n", total);
}
