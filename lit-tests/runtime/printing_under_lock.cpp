// RUN: omr-c++ -O2 %s -o %t
// RUN: env OMR_ENGINE=threads timeout 100 %t 2> %t.errors | FileCheck %s
// RUN: FileCheck %s --check-prefix=REASON < %t.errors
// Thread 2 prints at once inside a block, while thread 0 replays thread 1's record and waits for the lock.
// CHECK: found
// CHECK: 2 7
// REASON: a task calls `getppid`{{.*}} [OMR316]
#include <cstdio>
#include <omp.h>
#include <unistd.h>

long count, list[2];
int from_host() { return getppid() > 0 ? 6 : 0; }
int (*volatile look_up)() = from_host;

int main() {
#pragma omp mapreduce num_threads(3)
  {
    int thread = omp_get_thread_num(), value = 1;
    usleep(thread == 0 ? 200000 : thread == 2 ? 100000 : 0);
    if (thread == 2) value = look_up();
    if (thread > 0) {
#pragma omp critical
      {
        list[count++] = value;
        if (value > 1) usleep(200000), puts("found");
      }
    }
  }
  printf("%ld %ld\n", count, list[0] + list[1]);
}
