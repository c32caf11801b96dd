// RUN: %like_openmp %s --falls-back OMR304
#include <cstdio>
#include <new>

struct Full {};
unsigned long wanted[100];

int main() {
  wanted[70] = 1ul << 50;
  std::set_new_handler([] { throw Full(); });
  int handled = 0;
#pragma omp mapreduce for reduction(+ : handled)
  for (int i = 0; i < 100; i++) try {
      operator delete(operator new(wanted[i]));
    } catch (Full &) {
      handled++;
    } catch (std::bad_alloc &) {
    }
  printf("%d\n", handled);
}
