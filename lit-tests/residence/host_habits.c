// RUN: omr-cc -O2 %s -o %t
// RUN: for way in handler coroutine rows temporary; do env OMR_ENGINE=off %t $way > %t.wanted; \
// RUN:   %on_workers env OMR_WORKERS=2 MALLOC_ARENA_MAX=1 %t $way | diff - %t.wanted || exit 1; \
// RUN:   %stats %t.stats 'sum(entry["resident"] for entry in entries) > len(entries) / 2' || exit 1; done
// RUN: %stats %t.stats 'index < 36 or resident and bytes_in + bytes_out < 1_000_000'
// RUN: status=0; %on_workers %t crash || status=$?; test $status = 139
// Programs that are unusual between their steps keep their data on the workers.
#include "Inputs/grid.h"
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static char *volatile page;
static void open_page(int number) { mprotect(page, 4096, PROT_READ | PROT_WRITE); }

// The program's own handler gets its own faults, and none of the guard's.
static void fault(int step, unsigned long *grid) {
  mprotect(page, 4096, PROT_NONE);
  printf("%lu\n", grid[step * COLUMNS * 9] + ++page[0]);
}

static void crash(int step, unsigned long *grid) {
  if (step == 9) *page = 1;
}

static unsigned long *rows[ROWS];
static ucontext_t outside, inside;

static void coroutine(void) {
  for (;;) printf("%lu\n", rows[3][3]), swapcontext(&inside, &outside);
}

// Small objects, the runtime's too, and a coroutine's stack share their blocks with the rows. One task needs the host, which starts a replay.
static void run_on_rows(int has_coroutine) {
  void *volatile holes[ROWS];
  getcontext(&inside);
  for (int i = 0; i < ROWS; i++) {
    rows[i] = calloc(COLUMNS, sizeof(long)), holes[i] = malloc(16 + i % 40 * 16);
    if (i == ROWS / 2) inside.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  }
  makecontext(&inside, coroutine, 0);
  for (int i = 0; i < ROWS; i++) free(holes[i]);
  for (int step = 0; step < STEPS; step++) {
#pragma omp mapreduce for
    for (int i = 0; i < ROWS; i++) {
      for (int j = 0; j < COLUMNS; j++) rows[i][j] = 3 * rows[i][j] + i + j;
      if (step == 12 && i == 7) rows[i][0] += getppid() > 0;
    }
    if (has_coroutine) swapcontext(&outside, &inside);
  }
  for (int i = 0; i < ROWS; i++) printf("%lu\n", rows[i][0] + rows[i][COLUMNS - 1]);
}

// An array is allocated and freed at each step.
static void run_with_temporary(void) {
  unsigned long *grid = new_grid();
  for (int step = 0; step < STEPS; step++) {
    unsigned long *temporary = malloc(40 << 20);
    memset(temporary, 0, 8 * COLUMNS), memset(temporary + (ROWS - 1) * COLUMNS, 0, 8 * COLUMNS);
    smooth(temporary, grid), smooth(grid, temporary);
    free(temporary);
  }
  printf("%lu\n", checksum(grid));
}

int main(int argc, char **argv) {
  page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!strcmp(argv[1], "handler")) sigaction(SIGSEGV, &(struct sigaction){.sa_handler = open_page}, 0), printf("%lu\n", run(fault));
  else if (!strcmp(argv[1], "crash")) run(crash);
  else if (!strcmp(argv[1], "temporary")) run_with_temporary();
  else run_on_rows(!strcmp(argv[1], "coroutine"));
}
