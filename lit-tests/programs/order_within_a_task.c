// RUN: %like_openmp %s --same-team
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xmmintrin.h>

static void updates_of_two_widths(void) {
  static union {
    unsigned long whole;
    unsigned half[2];
  } cells[256];
#pragma omp mapreduce for
  for (int i = 0; i < 256; i++) {
    unsigned long *whole = &cells[i].whole;
    unsigned *upper = &cells[i].half[1];
#pragma omp critical
    *whole += 1ul << 32;
#pragma omp critical
    *upper *= 3;
  }
  unsigned sum = 0;
  for (int i = 0; i < 256; i++) sum += cells[i].half[1];
  printf("%u\n", sum);
}

// The first block is recorded before the task's turn, and a long text takes that record along to the host.
static void blocks_around_long_text(void) {
  static char text[300001];
  static int steps[2], count;
  memset(text, ' ', sizeof text - 1);
#pragma omp mapreduce num_threads(2)
  if (omp_get_thread_num() == 0) {
    usleep(20000);
  } else {
#pragma omp critical
    steps[count++] = 1;
    usleep(60000);
    fputs(text, stderr);
#pragma omp critical
    steps[count++] = 2;
  }
  printf("%d %d\n", steps[0], steps[1]);
}

static void flag_that_the_task_writes(int *data, volatile int *view, const int *slots) {
  int seen = 0;
#pragma omp mapreduce for reduction(+ : seen)
  for (int i = 0; i < 4; i++) {
    int slot = slots[i];
    if (view[slot]) continue;
    data[slot + 1] = 7;
    usleep(12000);
    if (!view[slot]) data[slot] = 5;
    if (view[slot] == 5) seen++;
  }
  printf("%d\n", seen);
}

static void untied_task_with_many_parts(void) {
  static char done[400000];
#pragma omp mapreduce
#pragma omp single nowait
#pragma omp task untied
  for (int i = 0; i < 400000; i++) {
    done[i] = 1;
#pragma omp taskyield
  }
  printf("%d\n", done[399999]);
}

// The last thread to arrive knows that the reduction is complete.
static void blocks_after_nowait(long *view, long *sum) {
  long total = 0, bins[4] = {0}, result = -1, latest = -1, through_view = -1;
  int done = 0;
#pragma omp mapreduce
  {
#pragma omp for reduction(+ : total, bins[:4]) nowait
    for (int i = 0; i < 1000; i++) total += i, bins[i % 4] += i;
#pragma omp critical
    if (++done == omp_get_num_threads()) result = bins[3], total /= 1000;
  }
  printf("%ld %ld\n", total, result);

  done = 0;
#pragma omp mapreduce
  {
#pragma omp for reduction(+ : sum[:1]) nowait
    for (int i = 0; i < 1000; i++) sum[0] += i;
#pragma omp critical
    if (++done == omp_get_num_threads()) through_view = *view;
  }
#pragma omp mapreduce
  {
#pragma omp for reduction(+ : total) nowait
    for (int i = 0; i < 1000; i++) total += i;
#pragma omp critical
    latest = total;
  }
  // Additions may pass each other.
#pragma omp mapreduce
  {
#pragma omp for reduction(+ : total) nowait
    for (int i = 0; i < 1000; i++) total += i;
#pragma omp atomic
    total++;
  }
  printf("%ld %ld %ld\n", through_view, latest, total);
}

static void reduction_in_the_tasks_mode(void) {
  double bound = 1;
#pragma omp mapreduce
  {
    unsigned earlier = _mm_getcsr();
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
#pragma omp for reduction(+ : bound) nowait
    for (int i = 0; i < 300; i++) bound += i == 150 ? 1e-30 : 0;
    _mm_setcsr(earlier);
  }
  printf("%d %d\n", bound > 1, _MM_GET_ROUNDING_MODE());
}

int main(void) {
  static int data[8], slots[] = {4, 0, 6, 2};
  void (*volatile with_aliases)(int *, volatile int *, const int *) = flag_that_the_task_writes;
  updates_of_two_widths();
  blocks_around_long_text();
  with_aliases(data, data, slots);
  untied_task_with_many_parts();
  static long sum;
  void (*volatile with_view)(long *, long *) = blocks_after_nowait;
  with_view(&sum, &sum);
  reduction_in_the_tasks_mode();
}
