// RUN: omr-cc -O0 -S -emit-llvm %s -o - | FileCheck %s
// CHECK: @omr.bundle = private constant {{.*}} section "omr_bundles"
// CHECK-LABEL: define {{.*}} @fill(
// CHECK-NOT: llvm.annotation
// CHECK-NOT: __kmpc_push_num_threads
// CHECK: %[[ENTRY:.*]] = call ptr @__omr_push_input(ptr @omr.region, ptr %{{.*}}, i64 2, ptr %{{.*}}, i64 1, i32 3)
// CHECK-NEXT: call void @__omr_trigger_and_wait(ptr %[[ENTRY]])
// CHECK-NEXT: call i8 @__omr_retrieve_output(ptr %[[ENTRY]])
// CHECK: br i1 %{{.*}}, label %[[DONE:.*]], label %[[FALLBACK:.*]]
// CHECK: [[FALLBACK]]:
// CHECK-NEXT: call void @__kmpc_push_num_threads(ptr @{{.*}}, i32 %{{.*}}, i32 3)
// CHECK-NEXT: @__kmpc_fork_call({{.*}} @fill.omp_outlined, {{.*}} !omr.mapreduce
// CHECK: [[DONE]]:
// CHECK-NEXT: call void @__omr_finish(ptr %[[ENTRY]])
void fill(int *a, int n) {
#pragma omp mapreduce for output(a[0:n]) num_threads(3)
  for (int i = 0; i < n; i++) a[i] = i;
}
