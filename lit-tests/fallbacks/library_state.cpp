// RUN: %like_openmp %s --falls-back OMR308
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <printf.h>
#include <stdexcept>

void *operator new(size_t bytes) { return bytes > 1000 ? throw std::bad_alloc() : malloc(bytes); }

char long_text[5000], texts[10][16], format[] = "%Y";
double results[10];

int main() {
#pragma omp mapreduce for
  for (int i = 0; i < 10; i++)
    if (i == 7) results[i] = lgamma(results[i] - 0.5);

  auto print = [](FILE *to, const printf_info *, const void *const *values) { return fprintf(to, "<%d>", *(int *)*values); };
  register_printf_specifier('Y', print, [](const printf_info *, size_t room, int *types, int *) {
    if (room) *types = PA_INT;
    return 1;
  });
#pragma omp mapreduce for
  for (int i = 0; i < 10; i++) snprintf(texts[i], 16, format, i);

  int failures = 0;
  for (int i = 0; i < 4999; i++) long_text[i] = 'x';
#pragma omp mapreduce for reduction(+ : failures)
  for (int i = 0; i < 10; i++) try {
      std::runtime_error error(long_text);
    } catch (std::bad_alloc &) {
      failures++;
    }
  printf("%d %s %d\n", signgam, texts[5], failures);
}
