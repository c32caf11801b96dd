// RUN: omr-cc -O2 %s -o %t
// RUN: for way in structures conflict exit; do env OMR_ENGINE=off OMP_NUM_THREADS=1 %t $way > %t.wanted; \
// RUN:   %may_fall_back env OMR_WORKERS=2 OMP_NUM_THREADS=1 %t $way | diff - %t.wanted || exit 1; \
// RUN:   %stats %t.stats 'index != 9 or replayed_entries == 7' || exit 1; done
// RUN: not env OMR_ENGINE=processes OMR_STRICT=1 %t differs 2>&1 | FileCheck %s
// A step that fails is taken back by a replay, which prints nothing, and must give what the host has seen.
// CHECK: error: data that a node held was lost, and running {{.*}}replays.c:[[#]] again gave other results{{.*}}[OMR320]
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { N = 40000 };
struct particle { double x; char name[40]; int kind; } *all;
static long shared[1 << 16];

// Most of the name stays unset.
__attribute__((noinline)) static void make(struct particle *made, double x, int kind) {
  made->x = x, made->kind = kind, snprintf(made->name, sizeof made->name, "p%d", kind % 100);
}

static void at_exit(void) { printf("%g\n", all[N - 1].x); }

int main(int argc, char **argv) {
  int way = argv[1][0];
  all = calloc(N, sizeof *all);
  atexit(at_exit);
  for (int step = 0; step < 12; step++) {
    long sum = 0, is_odd_one = step == 9;
#pragma omp mapreduce for reduction(+ : sum)
    for (int i = 0; i < N; i++) {
      struct particle own;
      if (is_odd_one && i == 0 && way == 'e') exit(0);
      make(&own, all[i].x + i, all[i].kind + step);
      if (is_odd_one && i == 7 && (way == 's' || way == 'd')) own.kind += getppid() > 0;
      if (is_odd_one && way == 'c') shared[1 << 15] = i + 1;
      if (i == 5) printf("step %d\n", step);
      all[i] = own;
      sum += way == 'd' ? (long)&own : own.kind;
    }
    printf("%g %s %ld %ld\n", all[N / 3].x, all[N / 3].name, sum, shared[1 << 15]);
  }
}
