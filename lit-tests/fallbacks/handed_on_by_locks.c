// RUN: %like_openmp %s --same-team --falls-back OMR206
// A critical block reads a value that the lock has made ready, or leaves one for what follows it.
#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

double a, b, total, values[100];
int done, count, reports, next, errors[100], got[3];
const char *texts[100];

struct Board {
  int moves, cells[3][3];
};

static void last_to_finish(void) {
#pragma omp mapreduce sections
  {
#pragma omp section
    {
      usleep(50000), a = 1;
#pragma omp critical
      total = ++done == 2 ? a + b : 0;
    }
#pragma omp section
    {
      b = 2;
#pragma omp critical
      total = ++done == 2 ? a + b : 0;
    }
  }
  printf("%g\n", total);
}

static void error_numbers(void) {
  int failures = 0;
  for (int i = 0; i < 100; i++) texts[i] = i % 10 ? "1.5" : "1e999";
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    errno = 0;
#pragma omp critical(store)
    values[count++] = strtod(texts[i], NULL);
    int error = errno;
#pragma omp critical(report)
    if (++reports) errors[i] = error;
  }
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    errno = 0;
#pragma omp critical(store)
    values[--count] = strtod(texts[i], NULL);
#pragma omp critical(report)
    if (++reports && i % 10 == 0) printf("%m\n");
  }
  for (int i = 0; i < 100; i++) failures += errors[i] == ERANGE;
  printf("%d\n", failures);
}

static void private_arrays(int one) {
#pragma omp mapreduce
  {
    int stack[4] = {0}, *top = &stack[one + 3];
#pragma omp critical
    top[-1] = ++next;
    got[omp_get_thread_num()] = stack[3];
  }
#pragma omp mapreduce
  {
    struct Board board = {0};
#pragma omp critical
    board.cells[0][one + 7] = ++next;
    got[omp_get_thread_num()] += board.cells[2][2];
  }
#pragma omp mapreduce
  {
    struct Board *board = calloc(1, sizeof *board);
#pragma omp critical
    board->cells[0][one + 7] = ++next;
    got[omp_get_thread_num()] += board->cells[2][2];
    free(board);
  }
  printf("%d\n", got[0] + got[1] + got[2]);
}

// Each run writes a text further on, and so keeps what the earlier ones wrote.
static void growing_text(void) {
#pragma omp mapreduce
  {
    char text[16];
#pragma omp for schedule(static)
    for (int i = 0; i < 9; i++) {
#pragma omp critical
      {
        snprintf(&text[i % 3], 2, "%d", i);
        next += atoi(text);
      }
    }
  }
  printf("%d\n", next);
}

int main(int argc, char **argv) {
  last_to_finish();
  error_numbers();
  private_arrays(argc);
  growing_text();
}
