// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers env OMR_TASKS=100 %t 2> %t.err || echo "status $?" >> %t.err
// RUN: FileCheck %s < %t.err
// CHECK: crash.c:[[@LINE+7]]: error: {{.*}}iterations 770 to 779 crashed 4 times, last with a segmentation fault in worker process{{.*}} [OMR303]
// CHECK-NEXT: status 1
int *targets[1000], cells[1000];

int main(void) {
  for (int i = 0; i < 1000; i++) targets[i] = &cells[i];
  targets[777] = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++) *targets[i] = i;
}
