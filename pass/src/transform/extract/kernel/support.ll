; What kernels call. All of it is inlined, and `omr.words` then becomes the kernel's parameter. The numbers of words are
; those of omr_abi::kernel.

declare ptr @omr.words()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
declare void @llvm.nvvm.exit()
declare void @omr.body(ptr)
declare void @omr.combine(ptr, ptr)

define ptx_kernel void @omr_map(ptr byval([$WORDS x i64]) align 8 %words) {
  %arguments = getelementptr i64, ptr %words, i64 4
  call void @omr.body(ptr %arguments)
  ret void
}

; Each thread folds every partial result that is a multiple of `left` behind its own.
define ptx_kernel void @omr_reduce(ptr byval([3 x i64]) align 8 %words) {
start:
  %count = call i64 @omr.word(i64 1)
  %left = call i64 @omr.word(i64 2)
  %thread = call i64 @omr.thread()
  %own = call ptr @omr.slot(i64 0, i64 %thread)
  %takes_part = icmp ult i64 %thread, %left
  br i1 %takes_part, label %test, label %done
test:
  %last = phi i64 [ %thread, %start ], [ %next, %fold ]
  %next = add i64 %last, %left
  %exists = icmp ult i64 %next, %count
  br i1 %exists, label %fold, label %done
fold:
  %other = call ptr @omr.slot(i64 0, i64 %next)
  call void @omr.combine(ptr %own, ptr %other)
  br label %test
done:
  ret void
}

define i64 @omr.word(i64 %index) {
  %words = call ptr @omr.words()
  %place = getelementptr i64, ptr %words, i64 %index
  %word = load i64, ptr %place
  ret i64 %word
}

define i64 @omr.thread() {
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %within = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %before = mul i32 %block, %size
  %thread = add i32 %before, %within
  %wide = zext i32 %thread to i64
  ret i64 %wide
}

define i64 @omr.threads() {
  %blocks = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %threads = mul i32 %blocks, %size
  %wide = zext i32 %threads to i64
  ret i64 %wide
}

; An offset from the device's address in a word.
define ptr @omr.device(i64 %word, i64 %offset) {
  %address = call i64 @omr.word(i64 %word)
  %start = inttoptr i64 %address to ptr addrspace(1)
  %place = getelementptr i8, ptr addrspace(1) %start, i64 %offset
  %generic = addrspacecast ptr addrspace(1) %place to ptr
  ret ptr %generic
}

define ptr @omr.slot(i64 %word, i64 %thread) {
  %offset = mul i64 %thread, $PARTIAL_BYTES
  %slot = call ptr @omr.device(i64 %word, i64 %offset)
  ret ptr %slot
}

define ptr @omr.own_slot() {
  %thread = call i64 @omr.thread()
  %slot = call ptr @omr.slot(i64 3, i64 %thread)
  ret ptr %slot
}

define void @omr.stop(i64 %status) {
  %place = call ptr @omr.device(i64 2, i64 0)
  store i64 %status, ptr %place
  call void @llvm.nvvm.exit()
  unreachable
}

define void @omr.require(i1 %holds, i64 %status) {
  br i1 %holds, label %good, label %bad, !prof !{!"branch_weights", i32 2000, i32 1}
bad:
  call void @omr.stop(i64 %status)
  unreachable
good:
  ret void
}

; `array` is the first of an array's three words.
define i64 @omr.offset(ptr %host, i64 %array) {
  %address = ptrtoint ptr %host to i64
  %start = call i64 @omr.word(i64 %array)
  %offset = sub i64 %address, %start
  ret i64 %offset
}

define i1 @omr.holds(ptr %host, i64 %bytes, i64 %array) {
  %offset = call i64 @omr.offset(ptr %host, i64 %array)
  %second = add i64 %array, 1
  %size = call i64 @omr.word(i64 %second)
  %beyond = add i64 %size, 1
  %limit = call i64 @llvm.usub.sat.i64(i64 %beyond, i64 %bytes)
  %is_inside = icmp ult i64 %offset, %limit
  %is_empty = icmp eq i64 %bytes, 0
  %holds = or i1 %is_inside, %is_empty
  ret i1 %holds
}

define ptr @omr.place(ptr %host, i64 %array) {
  %offset = call i64 @omr.offset(ptr %host, i64 %array)
  %third = add i64 %array, 2
  %place = call ptr @omr.device(i64 %third, i64 %offset)
  ret ptr %place
}

; Neighbouring threads take neighbouring iterations, so their accesses coalesce. $INDEX is the type of the loop's counter.
define $INDEX @omr.next($INDEX %counter) {
  %threads = call i64 @omr.threads()
  %step = $NARROW i64 %threads to $INDEX
  %next = call $INDEX @llvm.$SIGNadd.sat.$INDEX($INDEX %counter, $INDEX %step)
  ret $INDEX %next
}

define $INDEX @omr.iteration($INDEX %counter) {
  ret $INDEX %counter
}

; Fills in clang's bounds with one chunk, from the thread's first iteration to the launch's last. Tells if it has any.
define i1 @omr.share($INDEX %last_of_all, ptr %is_last, ptr %lower, ptr %upper, ptr %stride) {
  %first = call i64 @omr.word(i64 0)
  %end = call i64 @omr.word(i64 1)
  %thread = call i64 @omr.thread()
  %threads = call i64 @omr.threads()
  %own = add i64 %first, %thread
  %has_any = icmp ult i64 %own, %end
  %from = select i1 %has_any, i64 %own, i64 %end
  %last = sub i64 %end, 1
  %low = $NARROW i64 %from to $INDEX
  %high = $NARROW i64 %last to $INDEX
  store $INDEX %low, ptr %lower
  store $INDEX %high, ptr %upper
  %trip = add $INDEX %last_of_all, 1
  %past_all = sub $INDEX %trip, %low
  store $INDEX %past_all, ptr %stride

  %distance = sub i64 %last, %first
  %last_thread = urem i64 %distance, %threads
  %is_last_thread = icmp eq i64 %thread, %last_thread
  %is_last_launch = icmp eq $INDEX %high, %last_of_all
  %ends = and i1 %is_last_thread, %is_last_launch
  %flag = zext i1 %ends to i32
  store i32 %flag, ptr %is_last
  ret i1 %has_any
}

define void @omr.static_share(ptr %is_last, ptr %lower, ptr %upper, ptr %stride) {
  %last_of_all = load $INDEX, ptr %upper
  call i1 @omr.share($INDEX %last_of_all, ptr %is_last, ptr %lower, ptr %upper, ptr %stride)
  ret void
}

define i32 @omr.dynamic_share(ptr %has_run, $INDEX %last_of_all, ptr %is_last, ptr %lower, ptr %upper, ptr %stride) {
  %is_over = load i1, ptr %has_run
  store i1 true, ptr %has_run
  br i1 %is_over, label %none, label %first
first:
  %has_any = call i1 @omr.share($INDEX %last_of_all, ptr %is_last, ptr %lower, ptr %upper, ptr %stride)
  %answer = zext i1 %has_any to i32
  ret i32 %answer
none:
  ret i32 0
}
