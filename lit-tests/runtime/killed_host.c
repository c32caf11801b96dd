// Workers end with a host that is killed in mid-region, even while its forked child lives on.
// RUN: omr-cc -O2 -fomr-safe=kill %s -o %t
// RUN: rm -rf %t.tmp; mkdir %t.tmp
// RUN: not --crash env OMR_ENGINE=processes OMR_STRICT=1 OMR_WORKERS=2 TMPDIR=%t.tmp MARK=%t %t > %t.child
// RUN: for try in $(seq 200); do grep -lsz '^MARK=%t$' /proc/[0-9]*/environ > %t.left || true; test $(wc -l < %t.left) = 1 && break; sleep 0.1; done
// RUN: kill $(cat %t.child)
// RUN: echo /proc/$(cat %t.child)/environ | diff - %t.left
// RUN: rmdir %t.tmp
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  int warm[100];
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) warm[i] = i;
  pid_t host = getpid(), child = fork();
  if (!child) _exit(sleep(60));
  printf("%d\n", child);
  fflush(stdout);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    if (i == 0) kill(host, SIGKILL);
    sleep(60);
  }
  return warm[0];
}
