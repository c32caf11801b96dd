// Every form of loop gives on the GPU what it gives as plain OpenMP. The sums here are exact in any order.
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off OMP_NUM_THREADS=1 %t/program > %t.wanted
// RUN: %on_gpu %t/program 2> %t.errors | diff - %t.wanted && not grep . %t.errors
// RUN: %stats %t.stats 'variants == ["nvptx64"]' 'len(entries) == 14'
// RUN: %on_gpu env OMR_TASKS=1 %t/program | diff - %t.wanted
// RUN: %for_gpu -O0 -g %s
// RUN: %on_gpu env OMR_VARIANT=nvptx64 %t/program | diff - %t.wanted
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 50021, ROWS = 37, COLUMNS = 211 };
struct span { long low, high; };
struct grid { int rows; float *cells; };
static const unsigned char squares[16] = {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121, 144, 169, 196, 225};
static long global[N];

#pragma omp declare reduction(widen : struct span : omp_out.low = omp_in.low < omp_out.low ? omp_in.low : omp_out.low, \
    omp_out.high = omp_in.high > omp_out.high ? omp_in.high : omp_out.high) initializer(omp_priv = {1L << 60, -1})

static void show(const void *start, size_t bytes) {
  unsigned long hash = 0;
  for (size_t i = 0; i < bytes; i++) hash = hash * 31 + ((const unsigned char *)start)[i];
  printf("%lx\n", hash);
}

__attribute__((noinline)) static double weigh(const double *values, long i) { return values[i] * 0.5 + squares[i & 15]; }

int main(int count, char **arguments) {
  int n = N - 1 + count, rows = ROWS - 1 + count, columns = COLUMNS - 1 + count, *order = malloc(N * sizeof *order);
  double *a = malloc(N * sizeof *a), *b = calloc(N, sizeof *b), scale = 3;
  char *text = calloc(N, 1);

#pragma omp mapreduce for
  for (int i = 0; i < n; i++) a[i] = i % 97, global[i] = 3L * i, order[i] = i * 7919L % n;
#pragma omp mapreduce for simd schedule(static, 5)
  for (long i = n - 1; i >= 2; i -= 3) b[i] = scale * weigh(a, i) + global[i - 2];
  show(b, N * sizeof *b);
#pragma omp mapreduce for schedule(dynamic, 7)
  for (unsigned i = 0; i < n; i++) b[i] += (i > 0 ? a[i - 1] : 0) + (i + 1 < n ? a[i + 1] : 0);
  show(b, N * sizeof *b);

  // Neighbouring bytes belong to different threads and tasks.
#pragma omp mapreduce for schedule(guided)
  for (size_t i = 0; i < n; i++) if (i % 3) text[i] = 'a' + i % 26;
  show(text, N);

  // Two names for one array.
  double *same = b;
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) b[i] = i % 5, a[i] += same[i];
  show(a, N * sizeof *a);

  struct grid grid = {rows, calloc(ROWS * COLUMNS * 3, sizeof(float))};
#pragma omp mapreduce for collapse(3)
  for (int i = 0; i < grid.rows; i++)
    for (int j = 0; j < columns; j++)
      for (int k = 0; k < 3; k++) grid.cells[(i * columns + j) * 3 + k] = i - j * k;
  show(grid.cells, ROWS * COLUMNS * 3 * sizeof(float));

#pragma omp mapreduce for
  for (int i = 0; i < 2000; i++) {
    double recent[4] = {0};
    for (int j = i; j >= 0; j--) recent[j % 4] += a[j];
    memcpy(b + 4 * i, recent, sizeof recent);
  }
  show(b, N * sizeof *b);

#pragma omp mapreduce for input(a[0:n]) output(b[0:n])
  for (int i = 0; i < n; i++) b[order[i]] = a[order[n - 1 - i]];
  show(b, N * sizeof *b);

#pragma omp mapreduce for
  for (int i = 0; i < n; i++) *(i % 2 ? a + i : b + i) = -i;
  show(a, N * sizeof *a), show(b, N * sizeof *b);

  double sum = 5, largest = -1;
  unsigned char bits = 0;
  int last = -1, index = -1;
#pragma omp mapreduce for reduction(+ : sum) reduction(max : largest) reduction(^ : bits) lastprivate(last, index)
  for (index = 0; index < n; index++) sum += a[index], largest = b[index] > largest ? b[index] : largest, bits ^= last = order[index];
  printf("%f %f %d %d %d\n", sum, largest, bits, last, index);

  long histogram[32] = {1};
#pragma omp mapreduce for reduction(+ : histogram)
  for (int i = 0; i < n; i++) histogram[order[i] * 3L % 29]++;
#pragma omp mapreduce for reduction(+ : histogram[4:8])
  for (int i = 0; i < n; i++) histogram[4 + i % 8] += i;
  show(histogram, sizeof histogram);

  struct span span = {40, 41};
#pragma omp mapreduce for reduction(widen : span)
  for (double *each = a + 100; each < a + n; each++) {
    long value = *each;
    span.low = value < span.low ? value : span.low, span.high = value > span.high ? value : span.high;
  }
  printf("%ld %ld\n", span.low, span.high);

  // The counter would wrap if a thread took one more step.
  long near_end = 0;
#pragma omp mapreduce for reduction(+ : near_end) if (count)
  for (int i = 2147400000; i < 2147483647; i++) near_end += i;
  printf("%ld\n", near_end);
}
