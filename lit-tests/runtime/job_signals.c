// Signals to the whole job, which the program handles, neither end a worker nor cut a task's sleep short. They come
// all the time, so also while workers start.
// RUN: omr-cc -O2 -pthread -fomr-safe=kill %s -o %t
// RUN: %on_workers env OMR_WORKERS=3 %t | FileCheck %s
// RUN: %stats %t.stats 'engine == "processes" and retries == 0 and len(nodes) >= 2'
// CHECK: 0 interrupted, warned 1
//
// Slurm signals a job's processes in whatever group they are: here the hub and the agents too.
// RUN: printf 'one\ntwo\n' > %t.hosts
// RUN: %on_nodes JOB_MARK=%t %t everywhere | FileCheck %s
// RUN: %stats %t.stats 'engine == "mpi" and retries == 0'
//
// A program that does not handle the signal dies of it, and its workers end with it.
// RUN: env OMR_ENGINE=processes OMR_STRICT=1 OMR_WORKERS=2 JOB_MARK=%t %t unhandled || test $? = 143
// RUN: for try in $(seq 200); do grep -lsz '^JOB_MARK=%t$' /proc/[0-9]*/environ > %t.left || true; test -s %t.left || break; sleep 0.1; done
// RUN: count 0 < %t.left
#define _GNU_SOURCE
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int signals[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGHUP, SIGINT, SIGALRM, SIGXCPU, SIGPWR, SIGTSTP, 40};
static int kinds = sizeof signals / sizeof *signals;
static _Atomic int was_warned, is_done;
static pid_t targets[64];
static int target_count;

static void warn(int signal) { was_warned = 1; }

static void *scheduler(void *unused) {
  for (int round = 0; !is_done; round++, usleep(200))
    for (int k = 0; k < target_count; k++) kill(targets[k], signals[round % kinds]);
  return NULL;
}

// The processes that have this test's mark in their environment.
static void find_job(void) {
  glob_t found;
  glob("/proc/[0-9]*/environ", 0, NULL, &found);
  for (size_t k = 0; k < found.gl_pathc; k++) {
    FILE *file = fopen(found.gl_pathv[k], "r");
    char *entry = NULL;
    for (size_t size; file && getdelim(&entry, &size, 0, file) > 0 && target_count < 64;)
      if (!strncmp(entry, "JOB_MARK=", 9) && !strcmp(entry + 9, getenv("JOB_MARK")))
        targets[target_count++] = atoi(found.gl_pathv[k] + strlen("/proc/"));
    if (file) fclose(file);
  }
}

static int sleep_in_tasks(pid_t group_to_end) {
  int interrupted = 0;
#pragma omp mapreduce for reduction(+:interrupted)
  for (int i = 0; i < 12; i++) {
    if (group_to_end) kill(-group_to_end, SIGTERM);
    interrupted += usleep(50000) != 0;
  }
  return interrupted;
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "group";
  if (getpgrp() != getpid() && setpgid(0, 0)) return 2;
  if (!strcmp(mode, "unhandled")) return sleep_in_tasks(getpid());
  for (int k = 0; k < kinds; k++) signal(signals[k], warn);
  if (!strcmp(mode, "group")) {
    targets[target_count++] = -getpid();
  } else {
    sleep_in_tasks(0);
    find_job();
    // The program, the hub, an agent and its worker.
    if (target_count < 4) return 3;
  }
  pthread_t thread;
  pthread_create(&thread, NULL, scheduler, NULL);
  int interrupted = sleep_in_tasks(0);
  is_done = 1;
  pthread_join(thread, NULL);
  printf("%d interrupted, warned %d\n", interrupted, was_warned);
}
