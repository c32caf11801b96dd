// RUN: rm -rf %t; env OMR_CC_DUMP=%t omr-cc -O2 -c %s -o %t.o
// RUN: FileCheck %s --check-prefix=MAPPER --implicit-check-not=atomicrmw --implicit-check-not=unrelated --implicit-check-not=reduction_func < %t/modules.c.22.mapper.ll
// RUN: FileCheck %s --check-prefix=REDUCER --implicit-check-not=@weigh --implicit-check-not=__kmpc < %t/modules.c.22.reducer.ll
// MAPPER-DAG: @omr.host.scale = external global double
// MAPPER-DAG: define internal {{.*}} @weigh(
// MAPPER-DAG: define void @omr.map(ptr
// MAPPER-DAG: call void @__kmpc_for_static_init_4(ptr null
// MAPPER-DAG: call void @__omr_defer(i32 0
// REDUCER-DAG: define void @omr.replay.0(ptr
// REDUCER-DAG: define void @omr.combine.0(ptr
// REDUCER-DAG: fadd double
double scale;

double weigh(int i) { return i < 2 ? scale : weigh(i / 2) * scale; }

void unrelated(void) { scale = 2; }

double total(int n) {
  double sum = 0;

  // The mapper gets what the loop calls; the reducer gets the combiner and the final update.
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < n; i++) sum += weigh(i);
  return sum;
}

// RUN: not env OMR_CC_DUMP=/dev/null/x omr-cc -c %s -o %t.o 2>&1 | grep 'OMR_CC_DUMP names.*OMR301'
