// RUN: %like_openmp %s --falls-back OMR308
// Thread 0 is the thread that enters the region, with its exceptions and its locale.
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <exception>

int in_flight, widest;

struct Guard {
  ~Guard() {
#pragma omp mapreduce
#pragma omp master
    in_flight = std::uncaught_exceptions();
  }
};

int main() {
  try {
    Guard guard;
    throw 1;
  } catch (int) {
  }
  uselocale(newlocale(LC_ALL_MASK, "C.UTF-8", nullptr));
#pragma omp mapreduce
#pragma omp master
  {
    char text[8];
    widest = snprintf(text, sizeof text, "%lc", 0xe9);
  }
  printf("%d %d\n", in_flight, widest);
}
