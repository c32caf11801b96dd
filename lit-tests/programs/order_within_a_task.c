// RUN: %like_openmp %s --same-team
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

int main(void) {
  static int data[8], slots[] = {4, 0, 6, 2};
  void (*volatile with_aliases)(int *, volatile int *, const int *) = flag_that_the_task_writes;
  updates_of_two_widths();
  blocks_around_long_text();
  with_aliases(data, data, slots);
  untied_task_with_many_parts();
}
