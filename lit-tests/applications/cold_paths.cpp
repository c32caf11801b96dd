// RUN: %like_openmp %s --at-home 4
// Set-up that runs once, and a call that one iteration makes, each send one task home.
#include <cpuid.h>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

int verbosity, offset;

static void note(int level) {
  if (level <= verbosity) system("echo never");
}

static long weight(int i) {
  static const std::vector<long> table(64, 3 + (__get_cpuid_max(0, nullptr) > 0));
  static std::once_flag once;
  std::call_once(once, [] { offset = 5; });
  return table[i % 64] + offset;
}

int main() {
  long sum = 0, marks[200] = {};
#pragma omp mapreduce for schedule(dynamic) reduction(+ : sum)
  for (int i = 0; i < 200; i++) {
    note(1);
    marks[i] += weight(i);
    if (i == 137) marks[i] += setenv("SEEN", "yes", 1) + 1;
    sum += marks[i] * i;
  }
  printf("%ld %s\n", sum, getenv("SEEN"));
}
