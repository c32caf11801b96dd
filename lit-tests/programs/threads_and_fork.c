// RUN: %like_openmp %s --levels=-O2 -pthread
// Entries from several threads at once, from inside another region, and from a forked child.
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static long work(long seed) {
  long values[3000], sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 3000; i++) sum += values[i] = seed * i;
  return sum + values[2999];
}

static void *repeat(void *result) {
  for (int round = 0; round < 10; round++) *(long *)result = work(*(long *)result) % 1009;
  return NULL;
}

int main(void) {
  pthread_t threads[4];
  long results[4] = {1, 2, 3, 4}, sum = 0;
  for (int t = 0; t < 4; t++) pthread_create(&threads[t], NULL, repeat, &results[t]);
  for (int t = 0; t < 4; t++) pthread_join(threads[t], NULL);
#pragma omp parallel for reduction(+:sum)
  for (int t = 0; t < 4; t++) sum += work(results[t]);

  pid_t child = fork();
  long after = work(child ? 5 : 6);
  if (!child) _exit(after % 100);
  int status;
  waitpid(child, &status, 0);
  printf("%ld %ld %d %ld\n", sum, after, WEXITSTATUS(status), work(7));
}
