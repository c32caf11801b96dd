// RUN: omr-c++ -O2 -shared -fPIC %s -o %t.so 2>&1 | FileCheck %s
// RUN: omr-c++ -O0 -shared -fPIC %s -o %t.so 2>&1 | FileCheck %s
// CHECK-COUNT-2: catches exceptions
#include <cstdio>
#include <cstdlib>

long bins[10];

static long checked(long value) { return value > 1000 ? throw 1 : value; }

static long saturating(long a, long b) try { return checked(a + b); } catch (...) { return 1000; }
#pragma omp declare reduction(saturating:long : omp_out = saturating(omp_out, omp_in))

long handlers(int n) {
  long sum = 0;
#pragma omp mapreduce for reduction(saturating : sum)
  for (int i = 0; i < n; i++) sum += i < 10;
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) {
#pragma omp critical
    try {
      bins[i % 10] = checked(bins[i % 10] + i);
    } catch (...) {
      puts("full"), exit(2);
    }
  }
  return sum;
}
