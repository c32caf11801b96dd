// Each variant uses its own vector width, and none fuses what the host build does not.
// RUN: omr-cc -O2 -c %s -o %t.o && rm -rf %t && omr inspect %t.o --extract %t
// RUN: llvm-objdump -d %t/*mapper.x86-64.o | FileCheck %s --check-prefix=SSE --implicit-check-not=ymm
// RUN: llvm-objdump -d %t/*mapper.x86-64-v3.o | FileCheck %s --check-prefix=V3 --implicit-check-not=zmm --implicit-check-not=vfmadd
// RUN: llvm-objdump -d %t/*mapper.x86-64-v4.o | FileCheck %s --check-prefix=V4 --implicit-check-not=vfmadd
// SSE: mulps {{.*}}xmm
// V3: vmulps {{.*}}ymm
// V4: vmulps {{.*}}zmm

// A loop that mostly moves data keeps to 256 bits, since `malloc` does not align arrays to cache lines.
// RUN: omr-cc -O2 -DLIGHT -c %s -o %t.o && rm -rf %t && omr inspect %t.o --extract %t
// RUN: llvm-objdump -d %t/*mapper.x86-64-v4.o | FileCheck %s --check-prefix=V3 --implicit-check-not=zmm

// A host that fuses has every variant fuse, and the portable one stays portable.
// RUN: omr-cc -O2 -march=haswell -c %s -o %t.o && rm -rf %t && omr inspect %t.o --extract %t
// RUN: llvm-objdump -dr %t/*mapper.x86-64.o | FileCheck %s --check-prefix=SLOW --implicit-check-not=ymm --implicit-check-not=vfmadd
// RUN: llvm-objdump -d %t/*mapper.x86-64-v3.o | FileCheck %s --check-prefix=FUSED
// SLOW: fmaf
// FUSED: vfmadd{{.*}}ymm

// RUN: omr-cc -O2 -frounding-math -c %s -o %t.o && rm -rf %t && omr inspect %t.o --extract %t
// RUN: llvm-objdump -d %t/*mapper.x86-64-v3.o | not grep vfmadd

// RUN: omr-cc -O2 -fomr-targets=x86-64-v3 -c %s -o %t.o && omr inspect %t.o --json | tr -d ' \n' | FileCheck %s --check-prefix=ONE
// ONE: "variants":["x86-64-v3"]
#ifdef LIGHT
#define OF(x) x
#else
#define OF(x) (((x * x + 1) * x + 2) * x + 3) * x
#endif

void saxpy(float *y, const float *x, float a, int n) {
#pragma omp mapreduce for firstprivate(a, x, y, n)
  for (int i = 0; i < n; i++) y[i] = a * OF(x[i]) + y[i];
}
