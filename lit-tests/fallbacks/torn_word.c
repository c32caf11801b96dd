// RUN: omr-cc -O2 %s -o %t
// RUN: %may_fall_back env OMR_WORKERS=2 OMR_ADVERSE=1 OMR_TASKS=4 %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "off" and "OMR302" in fallback'
// Two iterations change different bytes of one word, and the result must be what one of them wrote. In the second loop
// the word is not the narrowest store.
// CHECK: {{^(5|589824) (5|589824)$}}
#include <stdio.h>

enum { N = 0xa0000 };
char seen[N];

int main(void) {
  int found = 0, found_too = 0;
#pragma omp mapreduce for
  for (int i = 0; i < N; i++)
    if (i == 5 || i == 0x90000) found = i;
#pragma omp mapreduce for
  for (int i = 0; i < N; i++) {
    seen[i] = 1;
    if (i == 5 || i == 0x90000) found_too = i;
  }
  printf("%d %d\n", found, found_too);
}
