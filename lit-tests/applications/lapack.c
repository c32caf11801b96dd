// RUN: %like_openmp %s -llapack
#include <stdio.h>
#include <stdlib.h>
void dgesv_(int *, int *, double *, int *, int *, double *, int *, int *);
void dsyev_(char *, char *, int *, double *, int *, double *, double *, int *, int *, size_t, size_t);
int main(void) {
  double out[30], top[30];
#pragma omp mapreduce for
  for (int i = 0; i < 30; i++) {
    int n = 20, one = 1, info, pivots[20], room = 200;
    double *a = malloc(400 * 8), s[400], b[20], values[20], work[200];
    for (int k = 0; k < 400; k++) s[k] = a[k] = (k / 20 + k % 20) * (i + 1) % 7 + (k % 21 == 0) * 30;
    for (int k = 0; k < 20; k++) b[k] = k;
    dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
    dsyev_("N", "U", &n, s, &n, values, work, &room, &info, 1, 1);
    out[i] = b[3], top[i] = values[19];
    free(a);
  }
  for (int i = 0; i < 30; i++) printf("%a %a\n", out[i], top[i]);
}
