// RUN: %like_openmp %s
// A critical block sees its task's errno, a clock can write shared memory, and the runtime leaves errno alone.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct timespec stamps[64], pause = {0, 1000};

int main(void) {
  int failures = 0, code = 0, unset = 0, slept = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (strtol(i == 50 ? "99999999999999999999" : "7", NULL, 10) != 7) {
#pragma omp critical
      if (failures++ == 0) code = errno;
    }
  errno = 0;
#pragma omp mapreduce for reduction(+ : slept)
  for (int i = 0; i < 64; i++) {
    slept += nanosleep(&pause, NULL) == 0;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &stamps[i]);
  }
  int is_blamed = errno == EAGAIN, in_nested = 0;
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (strtol(i == 50 ? "99999999999999999999" : "7", NULL, 10) != 7) {
#pragma omp critical
      printf("%d: %m\n", failures++);
    }
#pragma omp mapreduce for reduction(+ : in_nested)
  for (int i = 0; i < 2; i++) {
    errno = 0;
#pragma omp parallel for
    for (int k = 0; k < 64; k++) nanosleep(k == 40 ? &(struct timespec){0, -1} : &pause, NULL);
    in_nested += errno == EINVAL;
  }
  for (int i = 0; i < 64; i++) unset += !stamps[i].tv_sec && !stamps[i].tv_nsec;
  printf("%d %d %d %d %d %d\n", failures, code, unset, slept, is_blamed, in_nested);
}
