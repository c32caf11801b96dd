/* Prints SIZE numbered lines of 1,000 bytes to /dev/null, and counts the bytes. With PIPE they go to a thread that
 * checks each of them, which takes longer than printing does. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

#include "churn.h"
#include "timing.h"

enum { LINE = 1000, DIGITS = 9, TEXT = LINE - DIGITS - 1 };

static char text[TEXT + 1];

static long print_lines(long count) {
  long bytes = 0;
#pragma omp mapreduce for reduction(+ : bytes)
  for (long i = 0; i < count; i++) bytes += printf("%0*ld%s\n", DIGITS, i, text);
  fflush(stdout);
  return bytes;
}

/* Returns a descriptor of the former output. */
static int print_to(int file) {
  fflush(stdout);
  int former = dup(STDOUT_FILENO);
  dup2(file, STDOUT_FILENO);
  close(file);
  return former;
}

#ifdef PIPE
static int ends[2];
static uint64_t received;

/* A sum, since OpenMP's threads print in any order. */
static void *add_up_lines(void *unused) {
  char line[LINE];
  for (long lines = 0; lines < SIZE; lines++) {
    for (long filled = 0, more; filled < LINE; filled += more)
      if ((more = read(ends[0], line + filled, LINE - filled)) <= 0) return unused;
    if (memcmp(line + DIGITS, text, TEXT) == 0 && line[LINE - 1] == '\n') received += churn(atol(line), 2);
  }
  return unused;
}

static uint64_t print_all(void) {
  pthread_t reader;
  if (pipe(ends) || pthread_create(&reader, NULL, add_up_lines, NULL)) abort();
  int usual = print_to(ends[1]);
  long bytes = print_lines(SIZE);
  close(print_to(usual));
  pthread_join(reader, NULL);
  return bytes + received;
}
#else
static uint64_t print_all(void) {
  int usual = print_to(open("/dev/null", O_WRONLY));
  long bytes = print_lines(SIZE);
  close(print_to(usual));
  return bytes;
}
#endif

int main(void) {
  uint64_t checksum;
  for (int i = 0; i < TEXT; i++) text[i] = 'a' + i % 26;
  TIME(, checksum = print_all(), checksum);
}
