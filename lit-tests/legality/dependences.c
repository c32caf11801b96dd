// RUN: omr-cc -O2 -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=warning:
// RUN: omr-cc -O0 -g -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=warning:
int a[1000], b[1000], grid[50][50];

void dependent(double *p, double **rows, int n) {
  // CHECK: dependences.c:[[@LINE+1]]:1: warning: {{.*}} of `a` that the iteration 1 away writes{{.*}} [OMR207]
#pragma omp mapreduce for
  for (int i = 1; i < 1000; i++) a[i] = a[i - 1] + 1;
  // CHECK: dependences.c:[[@LINE+1]]:1: warning: {{.*}} of `p` that the iteration 2 away{{.*}} [OMR207]
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < n; i++)
    if (i + 2 < n) p[i] += p[i + 2];
  // CHECK: dependences.c:[[@LINE+1]]:1: warning: {{.*}} of `p` {{.*}} [OMR207]
#pragma omp mapreduce for schedule(static, 4)
  for (int i = 1; i < n; i++)
    for (int j = 0; j < n; j++) p[i * n + j] = p[(i - 1) * n + j];
  // CHECK: dependences.c:[[@LINE+1]]:1: warning: {{.*}} of `rows` {{.*}} [OMR207]
#pragma omp mapreduce for
  for (long i = n; i > 0; i--) rows[i][3] = rows[i - 1][3];
  // CHECK: dependences.c:[[@LINE+1]]:1: warning: {{.*}} the iteration 100 away{{.*}} [OMR207]
#pragma omp mapreduce for
  for (int i = 0; i < 500; i++) a[i + 100] = a[i];
}

void independent(double *p, int n) {
#pragma omp mapreduce for
  for (int i = 1; i < 1000; i += 2) a[i] = a[i - 1];
#pragma omp mapreduce for
  for (int i = 1; i < 1000; i++)
    if (i % 2) a[i] = a[i - 1];
#pragma omp mapreduce for
  for (int i = 1; i < 1000; i++)
    if (b[i]) a[i] = a[i - 1];
#pragma omp mapreduce for
  for (int i = 0; i < 500; i++) a[i] = a[i + 500] + b[i + 1];
#pragma omp mapreduce for
  for (int i = 0; i < n; i++) p[i] = p[i + n];
#pragma omp mapreduce for
  for (int i = 0; i < 50; i++)
    for (int j = 1; j < 50; j++) grid[i][j] = grid[i][j - 1];
#pragma omp mapreduce for
  for (int i = 1; i < 49; i++)
    for (int j = i % 2; j < 50; j += 2) grid[i][j] = grid[i - 1][j] + grid[i + 1][j];
}
