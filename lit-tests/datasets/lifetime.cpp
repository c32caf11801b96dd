// When a created dataset replaces the old one, and how late a write still counts.
// DEFINE: %{first} = omr data get cells - | od -An -td4 -N4 | tr -d ' ' | grep -x
// RUN: omr-c++ -O2 -DLIBRARY -fPIC -shared %s -o %t.so && omr-c++ -O2 -rdynamic %s -o %t
// RUN: rm -rf %t.store; export OMR_STORE=%t.store OMR_STRICT=1
// RUN: for engine in threads processes; do export OMR_ENGINE=$engine; \
// RUN:   %t write && %{first} 7 && %t help && %{first} 7 && not %t fail && %{first} 7 && \
// RUN:   %t nothing && %{first} 0 && %t late && %{first} 8 && %t load %t.so && %{first} 7 || exit 1; \
// RUN: done
// RUN: %t retype && omr data ls | grep 'cells.*byte\[400\]'
#include <csignal>
#include <cstring>
#include <dlfcn.h>
#include <omr.h>

#ifdef LIBRARY
int unused(int) {
#else
int unused() {
#endif
  return 0;
}

namespace results {
#pragma omp mapreduce data create
int cells[100];
}

#ifdef LIBRARY
extern "C" int peek() { return results::cells[0]; }
#else
static bool is_late;

__attribute__((destructor)) static void finish() { is_late && results::cells[0]++; }

int main(int, char **argv) {
  auto is = [&](const char *mode) { return !strcmp(argv[1], mode); };
  if (is("help")) return 0;
  if (is("retype")) return *omr_data(char, "cells", OMR_CREATE, 400);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  int count = is("nothing") || is("fail") ? 0 : 100;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (i < count) results::cells[i] = 7;
  is_late = is("late");
  if (is("load")) return reinterpret_cast<int (*)()>(dlsym(dlopen(argv[2], RTLD_NOW), "peek"))() != 7;
  return is("fail");
}
#endif
