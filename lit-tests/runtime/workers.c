// Tasks run in omr-worker processes, which stay between entries and are gone afterwards.
// RUN: omr-cc -O2 -fomr-safe=getpid %s -o %t
// RUN: %on_workers env OMR_WORKERS=3 %t > %t.out
// RUN: FileCheck %s < %t.out
// RUN: %stats %t.stats 'engine == "processes" and workers == 3 and tasks == 300 and retries == 0 and fallback is None'
// RUN: for id in $(sed -n 's/^id //p' %t.out); do test ! -e /proc/$id/exe || exit 1; done
// CHECK: 3 workers, 0 on the host
// CHECK-COUNT-3: memfd:omr-worker
#include <stdio.h>
#include <unistd.h>

int main(void) {
  int ids[600], seen[600], count = 0, on_host = 0;
  for (int round = 0; round < 2; round++)
#pragma omp mapreduce for
    for (int i = 0; i < 300; i++) ids[300 * round + i] = getpid();
  for (int i = 0, k; i < 600; i++) {
    for (k = 0; k < count && seen[k] != ids[i];) k++;
    if (k == count) seen[count++] = ids[i];
    on_host += ids[i] == getpid();
  }
  printf("%d workers, %d on the host\n", count, on_host);
  for (int k = 0; k < count; k++) {
    char path[64], target[200] = "";
    sprintf(path, "/proc/%d/exe", seen[k]);
    if (readlink(path, target, 199) > 0) printf("id %d\n%s\n", seen[k], target);
  }
}
