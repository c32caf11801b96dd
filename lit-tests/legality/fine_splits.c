// Everyday loops that resemble those which need their team's blocks, and must still be cut finely.
// RUN: env OMR_CC_TRACE=debug omr-cc -O2 -fomr-targets=x86-64 -Rpass=omr -c %s -o %t.o 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not='split by thread' --implicit-check-not=warning:
// CHECK: remark:
#include <math.h>
#include <string.h>

void rows_of_pointers(double **to, double **from, int n, int m) {
#pragma omp mapreduce for collapse(2)
  for (int i = 1; i < n; i++)
    for (int j = 1; j < m; j++) to[i][j] += from[i - 1][j] + from[i][j - 1];
}

void cube(double *field, int n, int m, int l) {
#pragma omp mapreduce for collapse(3)
  for (int i = 1; i < n; i++)
    for (int j = 1; j < m; j++)
      for (int k = 1; k < l; k++) field[(i * m + j) * l + k] *= 2;
}

void flat(double *image, int width, int height) {
#pragma omp mapreduce for
  for (int pixel = 0; pixel < width * height; pixel++) {
    int y = pixel / width, x = pixel % width;
    image[y * (width + 2) + x] += x;
  }
}

void halves(double *half, const double *whole, int n) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i += 2) half[i / 2] = whole[i];
}

void periodic(double *to, const double *from, const int *place, int n) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) to[i == n - 1 ? 0 : i + 1] = from[i];
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) to[place[i] < 0 ? n : place[i]] += from[i];
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) to[(i + 1) % n] = from[i];
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) to[i ^ i >> 1] = from[i];
}

void sparse(double *values, const int *starts, int n) {
#pragma omp mapreduce for
  for (int row = 0; row < n; row++)
    for (int k = starts[row]; k < starts[row + 1]; k++) values[k] *= 2;
}

void triangle(double *packed, int n) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) packed[i * (i + 1) / 2 + j] = i - j;
}

void elimination(double *a, int n, int k) {
#pragma omp mapreduce for schedule(static, 1)
  for (int i = k + 1; i < n; i++)
    for (int j = k + 1; j < n; j++) a[i * n + j] -= a[i * n + k] * a[k * n + j];
}

void copies(double *to, const double *from, int n, int m) {
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) memcpy(to + i * m, from + i * m, m * sizeof *to);
}

int search(const double *values, int n) {
  int found = -1, any = 0, all = 1;
  double most = 0;
#pragma omp mapreduce for reduction(max : most) reduction(| : any) reduction(&& : all)
  for (int i = 0; i < n; i++) {
    if (values[i] == 7) found = i;
    if (values[i] < 0) any = 1;
    all = all && values[i] < 9;
    most = fmax(most, fabs(values[i]));
  }
  return found + any + all + most;
}

double extrema(const double *values, const int *bins, int n) {
  double most = 0, least = 1, root = 0, tops[8] = {0}, sums[8] = {0};
  float narrow = 0;
#pragma omp mapreduce for reduction(max : most, root, narrow, tops) reduction(min : least) reduction(+ : sums)
  for (int i = 0; i < n; i++) {
    most = most > values[i] ? most : values[i];
    if (fabs(values[i] - 1) < least) least = fabs(values[i] - 1);
    if (sqrt(values[i]) > root) root = sqrt(values[i]);
    if (values[i] > narrow) narrow = values[i];
    if (values[i] >= tops[bins[i]]) tops[bins[i]] = values[i];
    sums[bins[i]] = sums[bins[i]] + values[i];
  }
  return most + least + root + narrow + tops[1] + sums[1];
}

void selections(const double *values, const int *counts, int n, double *out) {
  double most = 0, least = 0, largest = 0, sum = 0;
  int highest = 0, is_all = 1, is_any = 0, bits = 0;
  _Bool is_valid = 1;
  short small = 0;
  float rough = 0;
#pragma omp mapreduce for reduction(max : most, largest, highest) reduction(min : least) reduction(+ : sum, small, rough)
  for (int i = 0; i < n; i++) {
    if (counts[i] > 0 && values[i] > most) most = values[i];
    least = values[i] < least ? values[i] : least;
    largest = fmax(largest, fabs(values[i]));
    if (highest < counts[i]) highest = counts[i];
    sum += values[i], small += counts[i], rough += values[i];
  }
#pragma omp mapreduce for reduction(&& : is_all, is_valid) reduction(|| : is_any) reduction(| : bits)
  for (int i = 0; i < n; i++) {
    is_all = is_all && values[i] > 0;
    is_valid &= counts[i] > 0;
    is_any = is_any || counts[i];
    bits |= counts[i];
  }
  *out = most + least + largest + sum + highest + is_all + is_any + bits + is_valid + small + rough;
}

typedef struct {
  double value;
  int index;
} Best;
#pragma omp declare reduction(best:Best : omp_out = omp_in.value > omp_out.value ? omp_in : omp_out)

int place_of_maximum(const double *values, int n) {
  Best best = {0, 0};
#pragma omp mapreduce for reduction(best : best)
  for (int i = 0; i < n; i++)
    if (values[i] > best.value) best.value = values[i], best.index = i;
  return best.index;
}
