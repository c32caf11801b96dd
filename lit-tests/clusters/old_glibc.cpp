// A node with RHEL 8's C library runs the agent, the worker and the store helper, and says which functions are older there.
// RUN: omr-c++ -O2 %s -o %t && rm -rf %t.store %t.tmp && mkdir %t.tmp && echo old-glibc > %t.hosts
// RUN: env OMR_ENGINE=off OMR_STORE=%t.store %t dataset > %t.wanted
// DEFINE: %{on_old_node} = %on_nodes env OLD_GLIBC=%old_glibc TMPDIR=%t.tmp OMR_STORE=%t.store
// RUN: %{on_old_node} %t 2> %t.errors | diff - <(head -2 %t.wanted)
// RUN: %stats %t.stats 'engine == "mpi" and nodes == ["old-glibc"]'
// RUN: FileCheck %s --implicit-check-not=warning < %t.errors

// The node has got a small worker, and gets the store's clients only once it needs them.
// RUN: test "$(find %t.tmp -name 'worker-*' -size -3000001c | wc -l)" = 1 && test -z "$(find %t.tmp -name 'store-helper-*')"
// A cached worker that has lost its execute bit is replaced.
// RUN: find %t.tmp -name "worker-*" -exec chmod -x {} +
// RUN: %{on_old_node} %t dataset | diff - %t.wanted
// RUN: %stats %t.stats 'engine == "mpi"' 'len(entries) == 3'
// RUN: test -n "$(find %t.tmp -name 'store-helper-*')"
#include <cmath>
#include <cstdio>
#include <omr.h>
#include <stdexcept>
#include <string>

int main(int count, char **) {
  long letters = 0;
#pragma omp mapreduce for reduction(+ : letters)
  for (int i = 0; i < 1000; i++) try {
      if (i % 7 == 0) throw std::runtime_error(std::to_string(i));
    } catch (const std::exception &error) {
      letters += std::string(error.what()).size();
    }
  printf("%ld\n", letters);

  double sum = 0;
  // CHECK: old_glibc.cpp:[[#@LINE+1]]: warning: a node has glibc 2.28, whose version of `exp` is older {{.*}} glibc 2.29 or later [OMR314]
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < 1000; i++) sum += std::exp(i / 1000.0);
  printf("%.6f\n", sum);

  if (count == 1) return 0;
  long *squares = omr_data(long, "squares", OMR_ROWS | OMR_CREATE, 100000);
#pragma omp mapreduce for
  for (long i = 0; i < 100000; i++) squares[i] = i * i;
  printf("%ld\n", squares[99999]);
}
