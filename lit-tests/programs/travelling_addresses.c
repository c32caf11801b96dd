// RUN: %like_openmp %s --same-team
// Each loop advances a private counter through an address that took a detour. It must last for a thread's whole share.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#define APART __attribute__((noinline)) static
enum { N = 1000 };

APART long advance(long *counter) { return ++*counter; }

APART long by_arguments(int count, ...) {
  va_list list, copy;
  va_start(list, count);
  va_copy(copy, list);
  long value = advance(va_arg(copy, long *));
  va_end(copy);
  va_end(list);
  return value;
}

APART long by_rounding(long *counter, uintptr_t unit) { return advance((long *)((uintptr_t)counter / unit * unit)); }

APART long by_assembly(long *counter) {
  __asm__("" : "+r"(counter));
  return advance(counter);
}

APART void copy_bytes(volatile char *to, const volatile char *from, int count) {
  while (count--) *to++ = *from++;
}

APART long by_bytes(long *counter) {
  long *copy;
  copy_bytes((char *)&copy, (char *)&counter, sizeof copy);
  return advance(copy);
}

union cell {
  double number;
  long *pointer;
};

APART long unbox(union cell cell) { return advance(cell.pointer); }
APART long by_union(long *counter) { return unbox((union cell){.pointer = counter}); }

long *slots[N], **volatile view = slots;

APART long by_shared_memory(long *counter, int i) {
  slots[i] = counter;
  long value = advance(view[i]);
  slots[i] = NULL;
  return value;
}

volatile uintptr_t unit = sizeof(long);

int main(void) {
  long counter = 5, sums[6] = {0};
#pragma omp mapreduce for firstprivate(counter) reduction(+:sums) schedule(static)
  for (int i = 0; i < N; i++) sums[0] += by_arguments(1, &counter);
#pragma omp mapreduce for firstprivate(counter) reduction(+:sums) schedule(static)
  for (int i = 0; i < N; i++) sums[1] += by_rounding(&counter, unit);
#pragma omp mapreduce for firstprivate(counter) reduction(+:sums) schedule(static)
  for (int i = 0; i < N; i++) sums[2] += by_assembly(&counter);
#pragma omp mapreduce for firstprivate(counter) reduction(+:sums) schedule(static)
  for (int i = 0; i < N; i++) sums[3] += by_bytes(&counter);
#pragma omp mapreduce for firstprivate(counter) reduction(+:sums) schedule(static)
  for (int i = 0; i < N; i++) sums[4] += by_union(&counter);
#pragma omp mapreduce for firstprivate(counter) reduction(+:sums) schedule(static)
  for (int i = 0; i < N; i++) sums[5] += by_shared_memory(&counter, i);
  for (int k = 0; k < 6; k++) printf("%ld\n", sums[k]);
}
