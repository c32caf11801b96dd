// Code that was laid out for x86-64 may call only what aarch64 passes and means in the same way.
// RUN: omr-cc -O2 -Werror -Rpass=omr -c %s -o %t.o 2>&1 | FileCheck %s
// RUN: omr inspect %t.o | grep -c 'mapper *aarch64' | grep -x 1
#include <complex.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int second(int first, ...) {
  va_list rest;
  va_start(rest, first);
  return va_arg(rest, int);
}

void regions(int n, int *a, long double *wide, float complex *z, char *text) {
  // CHECK: :[[@LINE+1]]:{{.*}} no aarch64 variant: it uses `long double`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) wide[i] *= 2;
  // CHECK: :[[@LINE+1]]:{{.*}} no aarch64 variant: `second` takes variable arguments
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) a[i] = second(1, i);
  // CHECK: :[[@LINE+1]]:{{.*}} no aarch64 variant: it calls `cexpf`, which is neither scalar math nor a memory function
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) z[i] = cexpf(z[i]);
  // CHECK: :[[@LINE+1]]:{{.*}} no aarch64 variant: it calls `div`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) a[i] = div(i, n).rem;
  // CHECK: :[[@LINE+1]]:{{.*}} no aarch64 variant: it calls `memcmp`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) a[i] = memcmp(text, text + i, n);
  // CHECK: :[[@LINE+1]]:{{.*}} built variants: x86-64, x86-64-v3, x86-64-v4, aarch64
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) a[i] = (memcmp(text, text + i, n) < 0) + erf(i) + strlen(text);
}
