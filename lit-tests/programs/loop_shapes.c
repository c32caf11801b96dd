// RUN: %like_openmp %s
// Schedules, steps, index types, collapse, first/lastprivate, and a tag as an unbraced body.
#include <stdint.h>
#include <stdio.h>

int main(int argc, char **argv) {
  long s = 0;
  int i, last = -1, offset = 5, none = argc - 1;

#pragma omp mapreduce for schedule(static, 7) reduction(+:s) firstprivate(offset)
  for (i = 1000; i > -1000; i -= 3) s += i * i + offset;
#pragma omp mapreduce for schedule(dynamic, 2) reduction(+:s) lastprivate(i, last)
  for (i = 1; i <= 50; i++) { s += i; last = 2 * i; }
  printf("%ld %d %d\n", s, i, last);

#pragma omp mapreduce for schedule(guided) reduction(+:s)
  for (uint64_t u = 1ull << 40; u < (1ull << 40) + 999; u++) s += u % 13;
#pragma omp mapreduce for collapse(2) reduction(+:s)
  for (int r = 0; r < 37; r++)
    for (int c = 0; c < 41; c++) s += r * c;
#pragma omp mapreduce for reduction(+:s)
  for (int k = 0; k < none; k++) s += 1000000;
#pragma omp mapreduce for reduction(+:s)
  for (int k = 0; k < argc; k++) s += 17;

  if (argc > 0)
#pragma omp mapreduce for reduction(+:s)
    for (int k = 0; k < 3; k++) s += k;
  else
    s = 0;
  printf("%ld\n", s);
}
