// RUN: omr-cc -O2 %s -o %t -lpthread && env OMR_ENGINE=off %t nothing > %t.wanted
// RUN: %on_workers %t nothing | diff - %t.wanted && %stats %t.stats 'resident == (index >= 2)'
// RUN: for way in dispatch memory thread mask lock; do \
// RUN:   %on_workers %t $way | diff - %t.wanted && %stats %t.stats 'not resident' || exit 1; done
// RUN: %on_workers %t peek | diff - %t.wanted && %stats %t.stats 'index != 2 or resident'
// RUN: %on_workers %t close | diff - %t.wanted && %stats %t.stats 'index != 2 or resident'
// RUN: %on_workers %t talkative 2>&1 >/dev/null | FileCheck %s
// Where the kernel or the program rules out the guard, changes come home.
// CHECK: note: all that the regions change comes home after each entry, since the program has threads that are not OpenMP's{{.*}}[OMR319]
#define _GNU_SOURCE
#include "Inputs/grid.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// Makes a call fail if one of its arguments has this value.
static void forbid(int call, int position, int value) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * position),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, rules})) abort();
}

static void *wait_for_ever(void *nothing) {
  for (;;) pause();
}

static void close_all(int step, unsigned long *grid) {
  for (int descriptor = 3; step == 9 && descriptor < 100; descriptor++) close(descriptor);
}

int main(int argc, char **argv) {
  const char *way = argv[1];
  pthread_t thread;
  sigset_t all;
  sigfillset(&all);
  // An old kernel, one that does not let a program write its protected pages, and a container without `process_vm_readv`.
  if (!strcmp(way, "dispatch")) forbid(SYS_prctl, 0, PR_SET_SYSCALL_USER_DISPATCH);
  if (!strcmp(way, "memory")) forbid(SYS_pwrite64, 2, 1);
  if (!strcmp(way, "peek")) forbid(SYS_process_vm_readv, 2, 1);
  if (!strcmp(way, "thread") || !strcmp(way, "talkative")) pthread_create(&thread, 0, wait_for_ever, 0);
  if (!strcmp(way, "mask")) sigprocmask(SIG_BLOCK, &all, 0);
  if (!strcmp(way, "lock") && mlock(&all, 1)) abort();
  for (int round = 0; !strcmp(way, "talkative") && round < 5; round++) run(0);
  printf("%lu\n", run(strcmp(way, "close") ? 0 : close_all));
}
