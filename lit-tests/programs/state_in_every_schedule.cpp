// RUN: %like_openmp %s --levels=-O2 -DSCHEDULE=dynamic,1000
// RUN: %like_openmp %s --levels=-O2 -DSCHEDULE=guided
// RUN: %like_openmp %s --levels=-O3 -DSCHEDULE=runtime
// Clang calls the iterations of these loops independent, although each thread's share state: a counter of its own, or a
// private vector. A vectoriser that believed it would lose updates.
#include <cstdio>
#include <omp.h>
#include <vector>

enum { N = 64000 };

[[gnu::noinline]] void count_by_thread(int *count, const int *x, int *y) {
#pragma omp mapreduce
  {
    int thread = omp_get_thread_num();
#pragma omp for schedule(SCHEDULE)
    for (int i = 0; i < N; i++) {
      y[i] = 3 * x[i] + 1;
      count[16 * thread]++;
    }
  }
}

int main(int one, char **) {
  std::vector<int> count(16 * 64), x(N), y(N);
  for (int i = 0; i < N; i++) x[i] = i % 100;
  void (*volatile call)(int *, const int *, int *) = count_by_thread;
  call(count.data(), x.data(), y.data());
  int put = one, get = one;
#pragma omp mapreduce
  {
    std::vector<int> scratch(2);
#pragma omp for schedule(SCHEDULE)
    for (int i = 0; i < N; i++) {
      scratch[put] = x[i];
      y[i] += scratch[get] * 2;
    }
  }
  long counted = 0, sum = 0;
  for (int each : count) counted += each;
  for (int each : y) sum += each;
  printf("%ld %ld\n", counted, sum);
}
