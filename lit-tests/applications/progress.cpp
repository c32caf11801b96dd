// RUN: %like_openmp %s
// Each look at a counter gets its true value, and the work stays on the workers.
#include <atomic>
#include <cstdio>

static unsigned long work(unsigned long x) {
  for (int k = 0; k < 1000; k++) x = (x ^ x >> 29) * 6364136223846793005ul + 1;
  return x >> 8;
}

static void draw(int done) {
  for (int k = 0; k < done / 20; k++) putchar('=');
  putchar('\n');
}

int main() {
  std::atomic<int> ticks{0};
  int done = 0, changed = 0, where = -1, found = 0, list[200];
  unsigned long best = 0;
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < 200; i++) {
    unsigned long value = work(i);
    if (value % 3 == 0) changed = 1;
    if (value > best) {
#pragma omp critical
      if (value > best) best = value, where = i;
    }
    if (int count = ++ticks; count % 50 == 0) draw(count);
#pragma omp atomic
    done++;
#pragma omp flush
    if (i % 20 == 0) printf("%d%%\n", done / 2);
  }
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < 200; i++)
    if (work(i) % 5 == 0) {
      int slot;
#pragma omp atomic capture
      slot = found++;
      list[slot] = i;
    }
  // Clang reads the thread's number where it first needs it, which is inside the look.
  unsigned long digest = 0;
#pragma omp mapreduce for schedule(static, 97)
  for (int i = 0; i < 200; i++) {
    list[i] = work(i);
    int count;
#pragma omp atomic capture
    count = ++done;
    if (count % 3 == 0) {
#pragma omp critical
      digest += count;
    }
  }
  printf("%lu\n", digest);
  printf("%d %d %d %lu %d %d\n", ticks.load(), done, changed, best, where, list[found - 1]);
}
