// RUN: %like_openmp %s --levels=-O2 --same-team --needs-host
// C code calls a C++ object through its vtable. The function keeps state for each thread, so the split must be libomp's.
#include <cstdio>

thread_local long running;
struct Base {
  virtual long add(long) = 0;
};
struct Derived : Base {
  long add(long value) override { return running += value; }
};
struct Table {
  long (*add)(void *, long);
};
long identity(void *, long value) { return value; }
Table plain = {identity};

int main() {
  Derived derived;
  Table **object = (Table **)(Base *)&derived;
  long sums[64];
#pragma omp mapreduce for schedule(static)
  for (int i = 0; i < 64; i++) {
    auto add = (*object)->add;
    sums[i] = add(object, i);
  }
  for (long sum : sums) printf("%ld\n", sum);
}
