// Rows that tasks allocate in a library that Python has loaded come home, and the host may grow and free them.
// RUN: omr-c++ -O2 -shared -fPIC %s -o %t.so
// DEFINE: %{load} = %python -c 'import ctypes, sys; print(*(ctypes.CDLL(sys.argv[1]).grow() for _ in range(3)))' %t.so
// RUN: env OMR_ENGINE=off %{load} > %t.wanted
// RUN: %on_workers env OMR_ADVERSE=1 OMR_TASKS=8 OMR_WORKERS=2 %{load} | diff - %t.wanted
// RUN: %stats %t.stats 'engine == "processes" and host_tasks == 0 and len(nodes) == 2'
// RUN: %on_workers env LD_PRELOAD=libjemalloc.so.2 %{load} | diff - %t.wanted
// RUN: %stats %t.stats 'engine == "processes" and host_tasks == 0'
#include <string>
#include <vector>

static std::vector<std::vector<std::string>> rows(200);

extern "C" int grow() {
#pragma omp mapreduce for
  for (int i = 0; i < 200; i++)
    for (int k = 0; k < i % 9; k++) rows[i].push_back(std::string(20 + k, 'a' + i % 26));
  unsigned hash = 0;
  for (auto &row : rows) {
    row.push_back("from the host, and too long to lie in the string itself");
    row.erase(row.begin());
    for (auto &text : row) hash = hash * 31 + text.size() + text[0];
  }
  return hash >> 1;
}
