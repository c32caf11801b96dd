// Forks, syncs and other ways to end lose nothing that is stored.
// DEFINE: %{first} = omr data get first %t.raw && od -An -td8 -N8 %t.raw | grep -w
// RUN: omr-cc -O2 %s -o %t; export OMR_STORE=%t.store OMR_ENGINE=processes OMR_STRICT=1; rm -rf %t.store
// RUN: %t children && %{first} 1 && omr data get second %t.raw && od -An -td8 -N8 %t.raw | grep -w 2
// RUN: not %t sync && %{first} 1
// RUN: %t helper && %{first} 3
// RUN: %t quick && %{first} 4
// RUN: %t pointer && %{first} 0
// RUN: %t hole && %{first} 5
// RUN: %t unwritten && %{first} 0
// RUN: env OMR_STRICT=0 OMR_PLACEMENT=engine %t thread 2>&1 | grep 'another thread of the program wrote' && %{first} 7
#include <omr.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 10000000 };
#pragma omp mapreduce data create
long first[N : nodes];
#pragma omp mapreduce data create
long second[N : nodes];

size_t (*reader)(void *, size_t, size_t, FILE *) = fread;

static void fill(long *values, long value, int pause) {
#pragma omp mapreduce for
  for (int i = 0; i < 20; i++) values[i] = value + usleep(pause);
}

static int has_failed(pid_t child) {
  int status;
  return waitpid(child, &status, 0) != child || status != 0;
}

static void *write_meanwhile(void *unused) {
  usleep(500000);
  first[0] = 7;
  return omr_data(long, "scratch", OMR_CREATE, 10);
}

int main(int count, char **arguments) {
  const char *mode = arguments[1];
  static long plain[20];
  pid_t child;
  if (!strcmp(mode, "children")) {
    for (int k = 1; k <= 2; k++) {
      if (!(child = fork())) fill(k == 1 ? first : second, k, 0), exit(0);
      if (has_failed(child)) return 1;
    }
    fill(plain, 1, 0);
  } else if (!strcmp(mode, "sync")) {
    second[0] = 9;
    omr_data_sync();
    return 1;
  } else if (!strcmp(mode, "helper")) {
    int ends[2];
    if (pipe(ends) || !(child = fork())) close(ends[1]), read(ends[0], plain, 1), fill(plain, 1, 0), exit(0);
    fill(first, 3, 0);
    close(ends[1]);
    return has_failed(child);
  } else if (!strcmp(mode, "quick")) {
    first[0] = 4;
    quick_exit(0);
  } else if (!strcmp(mode, "pointer")) {
    return reader(first, sizeof *first, 500000, fopen("/dev/zero", "r")) != 500000;
  } else if (!strcmp(mode, "hole")) {
    first[0] = 5;
    if (!(child = fork())) fill(malloc(sizeof first / 2), 1, 0), exit(0);
    return has_failed(child);
  } else if (!strcmp(mode, "unwritten")) {
    fill(plain, 1, 0);
  } else {
    pthread_t thread;
    omr_data(long, "scratch", OMR_CREATE, 10);
    pthread_create(&thread, NULL, write_meanwhile, NULL);
    fill(first + 1, 1, 200000);
    pthread_join(thread, NULL);
  }
}
