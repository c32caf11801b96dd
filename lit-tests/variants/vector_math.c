// Math calls become glibc's vector functions, of each variant's width, only where the user has allowed other bits.
// DEFINE: %{flags} =
// DEFINE: %{list} = omr-cc -O2 %{flags} %s -lm -o %t.out && rm -rf %t && omr inspect %t.out --extract %t && \
// DEFINE:   llvm-objdump -r %t/*mapper.x86-64.o %t/*v3.o %t/*v4.o %t/*aarch64.o
// RUN: %{list} | not grep _ZGV
// RUN: %t.out > %t.wanted
// REDEFINE: %{flags} = -fno-math-errno -DLOOSE_HELPER
// RUN: %{list} | not grep _ZGV
// REDEFINE: %{flags} = -ffast-math
// RUN: %{list} | FileCheck %s
// RUN: %on_workers %t.out | diff - %t.wanted
// REDEFINE: %{flags} = -fveclib=libmvec
// RUN: %{list} | FileCheck %s
// RUN: %on_workers %t.out | diff - %t.wanted
// CHECK-NOT: _ZGV{{[de]}}
// CHECK: _ZGVbN2v_sin
// CHECK-NOT: _ZGV{{[de]}}
// CHECK: v3.o:
// CHECK-DAG: _ZGVdN4v_sin
// CHECK-DAG: _ZGVdN8v_expf
// CHECK-NOT: _ZGVe
// CHECK: v4.o:
// CHECK-DAG: _ZGVeN8v_sin
// CHECK-DAG: _ZGVeN16v_expf
// CHECK: aarch64.o:
// CHECK-NOT: _ZGV
#include <math.h>
#include <stdio.h>

static double waves[100000];
static float decay[100000];

// What it allows does not hold for its caller.
static double angle(int i) {
#ifdef LOOSE_HELPER
#pragma float_control(precise, off)
#endif
  return i * 0.01;
}

int main(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 100000; i++) waves[i] = sin(angle(i));
#pragma omp mapreduce for
  for (int i = 0; i < 100000; i++) decay[i] = expf(i * -1e-5f);
  printf("%.9f %.4f\n", waves[54321], decay[54321]);
}
