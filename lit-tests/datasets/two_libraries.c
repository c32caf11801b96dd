// Libraries that each have a runtime of their own would not see each other's writes.
// RUN: export OMR_STORE=%t.store OMR_STRICT=1; rm -rf %t.store; clang %s -o %t
// RUN: omr-cc -DLIBRARY -fPIC -shared %s -o %t.a.so && cp %t.a.so %t.b.so
// RUN: not %t %t.a.so %t.b.so 2>&1 | grep 'two libraries have datasets.*RTLD_GLOBAL.*OMR312'
// RUN: %t %t.a.so %t.b.so global
#ifdef LIBRARY
#pragma omp mapreduce data create
long field[1000 : nodes];

long step(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) field[i]++;
  return field[999];
}
#else
#include <dlfcn.h>

int main(int count, char **paths) {
  long (*first)(void) = dlsym(dlopen(paths[1], RTLD_NOW | (count > 3 ? RTLD_GLOBAL : 0)), "step");
  long (*second)(void) = dlsym(dlopen(paths[2], RTLD_NOW), "step");
  return first() != 1 || second() != 2 || first() != 3;
}
#endif
