// A region that does not qualify says why, and keeps its other variants.
// RUN: env CUDA_HOME=%cuda omr-cc -O2 -msse4.2 -Werror -fomr-targets=x86-64,nvptx64 -Rpass=omr -c %s -o %t.o 2>&1 | FileCheck %s
// RUN: omr inspect %t.o > %t.list && not grep 'nvptx64\|plain OpenMP' %t.list
#include <complex.h>
#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

struct link { struct link *next; };

void refused(int n, struct link *list, double *a, double **rows, int *places, long double *wide, double complex *z) {
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it follows pointers that are stored in `rows`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) rows[i][0] = 1;
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it follows pointers that are stored in `list`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++)
    for (struct link *each = list; each; each = each->next) a[i]++;
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: the extent of `a` is not known; name it, as in `output(a[0:n])`
#pragma omp mapreduce for input(places[0:n])
  for (int i = 0; i < n; i++) a[places[i]] = 1;
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it uses `long double`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) wide[i] *= 2;
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it uses x86 intrinsics
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) places[i] = _mm_crc32_u32(1, i);
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: `fibonacci`, which it calls, is recursive
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) places[i] = fibonacci(i);
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it calls `printf`, which a GPU lacks
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) printf("%d\n", i);
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it calls `cexp`, which libdevice lacks
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) z[i] = cexp(z[i]);
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it can see its team
#pragma omp mapreduce
  a[omp_get_thread_num()] = 1;
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it has `atomic` or `critical`
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) {
#pragma omp atomic
    places[i % 7]++;
  }
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: it has a private array of variable length
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) {
    volatile double scratch[n];
    a[i] = scratch[i] = i;
  }
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: the size of a reduction's section is only known at run time
#pragma omp mapreduce for reduction(+ : a[0:n])
  for (int i = 0; i < n; i++) a[i / 2]++;
  // CHECK: :[[@LINE+1]]:{{.*}} no nvptx64 variant: LLVM {{cannot compile it|crashes on it}}
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) a[i] = (__int128)a[i] >> 70;
}
