// RUN: %like_openmp %s --falls-back OMR201 -DFILL='first(i)' -DUSE='second(i)'
// RUN: %like_openmp %s --falls-back OMR201 -w -DFILL='((void (*)())unprototyped)(i)' -DUSE='b[i] = a[N - 1 - i]'
// RUN: %like_openmp %s --falls-back OMR306 -DFILL='a[i] = i + 1' -DUSE='b[i] = ((long *)(high << 16 | low))[N - 1 - i]'
// Data crosses a barrier through callbacks that need the host, a pointer of no function's type, and an integer.
#include <stdio.h>
#include <unistd.h>

enum { N = 60 };
long a[N], b[N];
int debug;

static void fill(int i) {
  if (debug) printf("%d\n", getppid());
  a[i] = i + 1;
}
static void use(int i) {
  if (debug) printf("%d\n", getppid());
  b[i] = a[N - 1 - i];
}
static void plain_fill(int i) { a[i] = i + 1; }
void (*first)(int) = fill, (*second)(int) = use, (*unprototyped)(int) = plain_fill;

int main(void) {
  unsigned long high = (unsigned long)a >> 16, low = (unsigned long)a & 0xffff;
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < N; i++) {
      if (i >= N / 2) usleep(1000);
      FILL;
    }
#pragma omp for
    for (int i = 0; i < N; i++) USE;
  }
  long sum = 0;
  for (int i = 0; i < N; i++) sum += b[i];
  printf("%ld\n", sum);
}
