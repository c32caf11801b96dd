// Loops whose result depends on which iterations share a thread.
// RUN: env OMR_CC_TRACE=debug omr-cc -O2 -fomr-targets=x86-64 -Rpass=omr -c %s -o %t.o 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not='split into tasks' --implicit-check-not=warning:
// CHECK-COUNT-16: split by thread
#include <complex.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

void selections(const int *a, const int *b, int n, int *out) {
  int bits = 0, flag = 0, most = 0;
  double complex product = 1;
#pragma omp mapreduce for reduction(| : bits)
  for (int i = 0; i < n; i++)
    if (!bits) bits = a[i];
#pragma omp mapreduce for reduction(| : bits)
  for (int i = 0; i < n; i++) bits = a[i] > bits ? a[i] : bits;
#pragma omp mapreduce for reduction(|| : flag)
  for (int i = 0; i < n; i++) flag = flag != a[i];
#pragma omp mapreduce for reduction(&& : flag)
  for (int i = 0; i < n; i++) flag = flag ? a[i] : b[i];
#pragma omp mapreduce for reduction(max : most)
  for (int i = 0; i < n; i++) most = a[i] > most ? a[i] : b[i];
#pragma omp mapreduce for reduction(max : most)
  for (int i = 0; i < n; i++) {
    if (a[i] > most) most = a[i];
    if (b[i] < most) most = b[i];
  }
  unsigned least = 0;
#pragma omp mapreduce for reduction(min : least)
  for (int i = 0; i < n; i++)
    if (a[i] > (int)least) least = a[i];
#pragma omp mapreduce for reduction(* : product)
  for (int i = 0; i < n; i++) product = product * (a[i] + I) + b[i];
#pragma omp mapreduce for reduction(* : product)
  for (int i = 0; i < n; i++) product = conj(product) * (a[i] + I);
  int seen[64] = {0};
#pragma omp mapreduce for reduction(| : seen)
  for (int i = 0; i < n; i++)
    if (!a[i] || seen[a[i]]) seen[b[i]] = 1;
  *out = seen[1] + bits + flag + most + least + creal(product);
}

void chunks(const int *a, char **texts, int n, int *out) {
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 0; i < n; i++) out[i] = a[i] + out[i >= 4 ? i - 4 : i];
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 4; i < n; i++) out[i << 1] = out[(i - 4) << 1];
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 0; i < n; i++) out[(unsigned char)i] = a[i];
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 0; i < n; i++) out[i] = strtol(texts[i], NULL, 10) + errno;
}

void blocks(const int *a, char **texts, int n, int *out) {
  char line[32];
#pragma omp mapreduce for private(line)
  for (int i = 0; i < n; i++) {
    snprintf(line, sizeof line, "%s", texts[i]);
    out[i] = atoi(line + 10);
  }
#pragma omp mapreduce for
  for (int i = 0; i < n; i++)
    if (a[i]) out[i / 1024] = 1;
    else if (texts[i]) out[i / 1024] = 2;
}
