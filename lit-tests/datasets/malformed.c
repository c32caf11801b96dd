// RUN: not omr-cc -c %s -o %t.o 2>&1 | FileCheck %s --implicit-check-not=error:
// CHECK: malformed.c:[[@LINE+1]]:{{.*}} error: unexpected 'nmae' in 'omp mapreduce data'{{.*}} [OMR105]
#pragma omp mapreduce data nmae("a")
int a[10:nodes];
// CHECK: malformed.c:[[@LINE+1]]:{{.*}} error: a dataset cannot have an initializer
#pragma omp mapreduce data
int b[2] = {1, 2};
// CHECK: malformed.c:[[@LINE+1]]:{{.*}} error: a dataset cannot hold pointers
#pragma omp mapreduce data
int *c[2];
// CHECK: malformed.c:[[@LINE+1]]:{{.*}} error: {{.*}} must stand before the declaration of an array
#pragma omp mapreduce data
int d;
// CHECK: malformed.c:[[@LINE+1]]:{{.*}} error: {{.*}} each with a constant length
#pragma omp mapreduce data
extern int e[];
// CHECK: malformed.c:[[@LINE+1]]:{{.*}} error: one name(...) cannot serve several arrays
#pragma omp mapreduce data name("f")
int f[1], g[1];
