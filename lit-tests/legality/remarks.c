// RUN: omr-cc -O2 -Rpass=omr -fno-caret-diagnostics -c %s -o %t.o 2>&1 | FileCheck %s
// RUN: omr-cc -O2 -c %s -o %t.o 2>&1 | count 0
double work(const double *in, double **out, long *bins, int n) {
  double sum = 0;
  // CHECK: remarks.c:[[@LINE+6]]:1: remark: extracted a mapper {{.*}} its iterations are split into tasks
  // CHECK-NEXT: built variants: x86-64, x86-64-v3, x86-64-v4
  // CHECK-NEXT: `bins` stays on the host: updates are combined
  // CHECK-NEXT: `in` is read
  // CHECK: `out` is written
  // CHECK-NEXT: `sum` is reduced
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < n; i++) {
    sum += out[i][0] = in[i];
#pragma omp atomic
    bins[i % 8]++;
  }
  return sum;
}
