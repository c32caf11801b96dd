; Counts one round of a loop. A billion take seconds, which few single runs of a loop without a counter do.
declare void @__omr_stuck() cold nounwind

define void @omr.count_round(ptr %rounds) alwaysinline nounwind {
  %before = load i32, ptr %rounds
  %now = add i32 %before, 1
  store i32 %now, ptr %rounds
  %is_stuck = icmp eq i32 %now, 1073741824
  br i1 %is_stuck, label %stuck, label %end
stuck:
  call void @__omr_stuck()
  br label %end
end:
  ret void
}
