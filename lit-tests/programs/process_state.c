// RUN: %like_openmp %s -frounding-math -D_GNU_SOURCE
// Rounding mode, flush-to-zero, locale and environment travel with each entry.
#include <fenv.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>
#include <xmmintrin.h>

static void enter(void) {
  static volatile double tiny = 1e-308, three = 3;
  double third[40], flushed[40];
  int setting[40], upper[40];
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    third[i] = (i + 1) / three * three + three;
    flushed[i] = tiny / three;
    setting[i] = atoi(getenv("SETTING"));
    upper[i] = towupper(0xe9);
  }
  printf("%a %a %d %x\n", third[0], flushed[39], setting[20], upper[30]);
}

int main(void) {
  setenv("SETTING", "1", 1);
  enter();
  fesetround(FE_UPWARD);
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  setenv("SETTING", "22", 1);
  setlocale(LC_ALL, "C.UTF-8");
  enter();
}
