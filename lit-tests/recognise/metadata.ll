; RUN: opt -load-pass-plugin=%plugin -passes=omr -pass-remarks=omr -S %s 2> %t.err | FileCheck %s
; RUN: FileCheck %s --check-prefix=REMARK < %t.err
; A front end may tag a fork itself. An untagged fork is left alone.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

declare void @__kmpc_fork_call(ptr, i32, ptr, ...)
declare i32 @omp_get_thread_num()

define internal void @body(ptr %global, ptr %bound, ptr %marks) {
  %me = call i32 @omp_get_thread_num()
  %mark = getelementptr i32, ptr %marks, i32 %me
  store i32 1, ptr %mark
  ret void
}

; REMARK: model.f90:12:3: extracted a mapper {{.*}} each thread number is a task
; CHECK-LABEL: @tagged
; CHECK: call ptr @__omr_push_input
define void @tagged(ptr %marks) {
  call void (ptr, i32, ptr, ...) @__kmpc_fork_call(ptr null, i32 1, ptr @body, ptr %marks), !omr.mapreduce !0
  ret void
}

; CHECK-LABEL: @tagged_without_a_place
; CHECK: call ptr @__omr_push_input
define void @tagged_without_a_place(ptr %marks) {
  call void (ptr, i32, ptr, ...) @__kmpc_fork_call(ptr null, i32 1, ptr @body, ptr %marks), !omr.mapreduce !{}
  ret void
}

; CHECK-LABEL: @plain
; CHECK-NEXT: @__kmpc_fork_call
; CHECK-NEXT: ret void
define void @plain(ptr %marks) {
  call void (ptr, i32, ptr, ...) @__kmpc_fork_call(ptr null, i32 1, ptr @body, ptr %marks)
  ret void
}

; REMARK: warning: model.f90:12:3: {{.*}} [OMR210]
define void @unknown_body(ptr %body) {
  call void (ptr, i32, ptr, ...) @__kmpc_fork_call(ptr null, i32 0, ptr %body), !omr.mapreduce !0
  ret void
}

!0 = !{!"model.f90", i32 12, i32 3}
