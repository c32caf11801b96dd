// OMR_TRACE has the program and its workers say what they do, and changes no result.
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers env OMR_TRACE=debug OMR_WORKERS=1 %t 2>&1 | FileCheck %s --implicit-check-not=faults
// CHECK: program[{{[0-9]+}}] {{.*}}trace.c:{{[0-9]+}} goes to the engine
// CHECK: omr-worker[{{[0-9]+}}] {{.*}} seals its batch
// CHECK: program[{{[0-9]+}}] {{.*}} is accepted
// CHECK: 499500
// RUN: %on_workers env OMR_TRACE=trace %t 2>&1 | grep 'a task faults at'
// RUN: %on_workers %t 2>&1 | diff - <(echo 499500)
// RUN: not env OMR_TRACE=loud %t 2>&1 | grep 'OMR_TRACE is "loud"; set it to debug, trace or off'
#include <stdio.h>

int count = 1000;

int main(void) {
  long sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += i;
  printf("%ld\n", sum);
}
