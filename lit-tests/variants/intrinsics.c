// Intrinsics and assembly get only the variants that can run them, and ask no more of a node than they need.
// REQUIRES: avx2
// RUN: %like_openmp %s -march=haswell
// RUN: omr-cc -O2 -march=haswell -Rpass=omr -c %s -o %t.o 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: omr inspect %t.o --json | tr -d ' \n' | grep -o '"\(variants\|features\)":[^]]*' | FileCheck %s
// REMARK: no x86-64 variant: its intrinsics or assembly need x86-64-v3
// REMARK: no aarch64 variant: it uses x86 intrinsics
// REMARK: no aarch64 variant: it uses inline assembly

// The host needs one that it can run.
// RUN: omr-cc -O2 -march=haswell -fomr-targets=x86-64 -c %s -o %t.o && omr inspect %t.o | grep x86-64-v3
#include <immintrin.h>
#include <stdio.h>

int main(void) {
  unsigned long sum = 0;
  // CHECK: "variants":["x86-64-v3","x86-64-v4"{{$}}
  // CHECK-NEXT: "features":["avx2"{{$}}
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++) sum += _mm256_extract_epi32(_mm256_madd_epi16(_mm256_set1_epi16(i), _mm256_set1_epi16(3)), 2);
  // CHECK-NEXT: "variants":["x86-64","x86-64-v3","x86-64-v4"{{$}}
  // CHECK-NEXT: "features":["crc32","sse4.2"{{$}}
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++) sum += _mm_crc32_u32(1, i);
  // CHECK-NEXT: "variants":["x86-64-v3","x86-64-v4"{{$}}
  // CHECK-NEXT: "lzcnt"
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++) {
    int zeros;
    __asm__("lzcntl %1, %0" : "=r"(zeros) : "r"(i) : "cc");
    sum += zeros;
  }
  printf("%lu\n", sum);
}
