// Of the operands of a maximum, the one that depends on the last iteration's result is taken last.
// RUN: env OMR_CC_DUMP=%t omr-cc -O2 -c %s -o %t.o && FileCheck %s < %t/recurrences.c.17.mapper.x86-64.ll
// With SSE4.1, all of them are taken in vector registers.
// RUN: FileCheck %s --check-prefix=V3 < %t/recurrences.c.17.mapper.x86-64-v3.ll
// RUN: %like_openmp %s --levels=-O2
// CHECK: %[[AHEAD:[0-9]+]] = call i32 asm
// CHECK-NEXT: call i32 @llvm.smax.i32(i32 %[[AHEAD]],
// V3: %[[AHEAD:[0-9]+]] = call <4 x i32> asm
// V3-NEXT: call <4 x i32> @llvm.smax.v4i32(<4 x i32> %[[AHEAD]],
#include <stdio.h>

static int rows[50][200], gains[200];
static int max(int a, int b) { return a > b ? a : b; }

int main(void) {
  for (int i = 0; i < 50 * 200; i++) rows[i / 200][i % 200] = gains[i % 200] = i * 7919 % 201 - 120;
#pragma omp mapreduce for
  for (int i = 0; i < 50; i++)
    for (int j = 0, last = 0; j < 200; j++) rows[i][j] = last = max(max(0, rows[i][j]), max(last - 11, gains[j]));
  for (int i = 0; i < 50; i++) printf("%d ", rows[i][3 * i]);
}
