// Conversions and shifts that are out of range wrap in every variant, as in x86-64's scalar code.
// RUN: omr-cc -O2 %s -o %t -lm && omr-cc -O2 -frounding-math %s -o %t.rounding -lm
// DEFINE: %{variant} = x86-64
// DEFINE: %{check} = for program in %t %t.rounding; do rm -f %t.stats; \
// DEFINE:   %on_workers env OMR_VARIANT=%{variant} $program | FileCheck %s && \
// DEFINE:   %stats %t.stats 'variants == ["%{variant}"]' || exit; done
// RUN: %{check}
// REDEFINE: %{variant} = x86-64-v3
// RUN: %if avx2 %{ %{check} %} %else %{ true %}
// REDEFINE: %{variant} = x86-64-v4
// RUN: %if avx512 %{ %{check} %} %else %{ true %}
// RUN: %on_arm %t | FileCheck %s
// CHECK: {{^}}0 wrong
#include <stdint.h>
#include <stdio.h>

enum { N = 4099 };
float small[N], large[N];
double huge[N];
uint8_t bytes[N];
int16_t shorts[N];
uint32_t words[N];
uint64_t longs[N], high[N], right[N];
uint32_t left[N];
int signed_right[N], counts[N];

int main(void) {
  for (int i = 0; i < N; i++) {
    small[i] = (i - N / 2) * 100.25f;
    large[i] = small[i] * 1e6f;
    huge[i] = i * 0x1p51 + 0x1p62;
    counts[i] = i % 200 - 50;
  }
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    bytes[i] = small[i];
    shorts[i] = small[i];
    words[i] = large[i];
    longs[i] = large[i];
    high[i] = huge[i];
  }
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    left[i] = words[i] << counts[i];
    right[i] = longs[i] >> counts[i];
    signed_right[i] = (int)words[i] >> counts[i];
  }
  int wrong = 0;
  for (int i = 0; i < N; i++) {
    wrong += bytes[i] != (uint8_t)(int64_t)small[i] || shorts[i] != (int16_t)(int64_t)small[i];
    wrong += words[i] != (uint32_t)(int64_t)large[i] || longs[i] != (uint64_t)(int64_t)large[i];
    wrong += high[i] != ((uint64_t)i << 51) + (1ull << 62);
    wrong += left[i] != words[i] << (counts[i] & 31) || right[i] != longs[i] >> (counts[i] & 63);
    wrong += signed_right[i] != (int)words[i] >> (counts[i] & 31);
  }
  printf("%d wrong\n", wrong);
}
