// REQUIRES: avx2
// RUN: %like_openmp %s -msse4.2 -mavx2
// RUN: omr-cc -O2 -msse4.2 -mavx2 -c %s -o %t.o && omr inspect %t.o | FileCheck %s
// CHECK: needs {{.*}}avx2
#include <immintrin.h>
#include <stdio.h>

int main(void) {
  unsigned long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++)
    sum += _mm_crc32_u32(1, i) + _mm256_extract_epi32(_mm256_madd_epi16(_mm256_set1_epi16(i), _mm256_set1_epi16(3)), 2);
  printf("%lu\n", sum);
}
