// RUN: omr-cc -O2 -shared -fPIC -DLIBRARY %s -o %t.so && clang %s -o %t -ldl
// RUN: env OMR_ENGINE=off %t %t.so > %t.wanted
// RUN: %on_workers %t %t.so | diff - %t.wanted
// RUN: %stats %t.stats 'resident == (index % 24 >= 2)'
// A library that is closed while its data is away brings that home, and leaves no handler behind.
#ifdef LIBRARY
#include "Inputs/grid.h"

void solve(unsigned long *a, unsigned long *b) {
  for (int step = 0; step < STEPS / 2; step++) smooth(a, b), smooth(b, a);
}
#else
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  unsigned long *a = calloc(400000, 8), *b = calloc(400000, 8);
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    ((void (*)(unsigned long *, unsigned long *))dlsym(library, "solve"))(a, b);
    dlclose(library);
    printf("%lu %d\n", a[200000], signal(SIGSYS, SIG_DFL) == SIG_DFL);
  }
}
#endif
