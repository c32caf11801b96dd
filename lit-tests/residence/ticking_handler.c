// RUN: omr-cc -O2 %s -o %t && env OMR_ENGINE=off %t > %t.wanted
// RUN: %on_workers env OMR_CHECKPOINT=0 %t > %t.got && diff %t.got %t.wanted
// RUN: %stats %t.stats 'index < 6 or resident'
// A handler faults on a block that the checkpoint under way is about to bring home. Its fault is then out of date, and that
// happens at the same address step after step.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { COUNT = 400000 };

static unsigned long *watched;
static volatile unsigned long seen;
static volatile sig_atomic_t may_look;

static void on_timer(int signal) {
  if (may_look) seen = watched[COUNT / 2];
}

int main(void) {
  unsigned long *other = calloc(COUNT, sizeof *other), sum = 0;
  watched = calloc(COUNT, sizeof *watched);
  signal(SIGALRM, on_timer);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  for (int step = 0; step < 40; step++) {
#pragma omp mapreduce for
    for (long i = 0; i < COUNT; i++) watched[i] = 3 * other[i] + i;
    may_look = 1;
#pragma omp mapreduce for reduction(+ : sum)
    for (long i = 0; i < COUNT; i++) sum += other[i] = watched[i] + step;
    may_look = 0;
  }
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  printf("%lu\n", sum);
}
