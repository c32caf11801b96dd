// The program's waits, forks and descriptors are its own.
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers env OMR_ENGINE=mpi PATH=%S/Inputs:$PATH %t 2>&1 | FileCheck %s --implicit-check-not=omr:
// RUN: %stats %t.stats 'engine == "mpi" and nodes == ["localhost"] and len(entries) == 5'
// CHECK: first 4950
// CHECK-NEXT: child 9900
// CHECK-NEXT: waited for the child, then for nothing
// CHECK-NEXT: parent 9900
// CHECK-NEXT: after closing 14850
// CHECK-NEXT: again 19800
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void enter(const char *when) {
  static int cells[100];
  int sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 100; i++) sum += cells[i] += i;
  printf("%s %d\n", when, sum);
  fflush(stdout);
}

int main(void) {
  enter("first");
  pid_t child = fork();
  if (!child) {
    enter("child");
    exit(0);
  }
  if (wait(0) == child && wait(0) == -1) puts("waited for the child, then for nothing");
  enter("parent");
  for (int descriptor = 3; descriptor < 100; descriptor++) close(descriptor);
  enter("after closing");
  enter("again");
}
