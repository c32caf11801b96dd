// RUN: %like_openmp %s --same-team
// Regions that stay distributed although a detail shows: a thread's errno, an array's end, a schedule, a league's limit.
#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

double values[100], scores[100], best;
long parts[3];
int count, failures, blocks, total, winner, owners[300], team;

static void note_team(int *size) {
#pragma omp mapreduce
  if (omp_get_thread_num() == 0) *size = omp_get_num_threads();
}

int main(int argc, char **argv) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    const char *text = i % 10 ? "1.5" : "1e999";
    errno = 0;
#pragma omp critical
    {
      int before = errno;
      values[count++] = strtod(text, NULL);
      if (errno != before) failures++;
    }
  }
#pragma omp mapreduce
  {
    int stack[4] = {0}, *end = &stack[argc + 3];
#pragma omp critical
    blocks++, end[-1] = 100, total += stack[3];
  }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    scores[i] = i % 7;
#pragma omp critical
    if (scores[i] > best || (scores[i] == best && i < winner)) best = scores[i], winner = i;
  }
  for (int i = 0; i < 300; i++) owners[i] = i % 3;
#pragma omp mapreduce for schedule(static, 1) ordered
  for (int i = 0; i < 300; i++) parts[owners[i]] = parts[owners[i]] * 3 % 1000003 + i;
  printf("%d %d %d %ld %ld %ld\n", failures, total, winner, parts[0], parts[1], parts[2]);

  omp_set_schedule(omp_sched_static, 0);
#pragma omp mapreduce for schedule(runtime) ordered
  for (int i = 0; i < 300; i++) owners[i] = omp_get_thread_num();
  printf("%d %d\n", owners[1], owners[150]);

  // libomp gives a league no more threads than there are cores.
  omp_set_num_threads(omp_get_num_procs() + 1);
#pragma omp teams num_teams(1)
  note_team(&team);
  printf("%d\n", team);
}
