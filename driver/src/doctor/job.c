/* Runs one tiny job for each word on its input, and answers whether the result is right. */
#include <omr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 4096, ROWS = 256, ROW_WORDS = 8192 };

static unsigned long scramble(unsigned long x) {
  x *= 0x9e3779b97f4a7c15;
  return (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
}

/* A GPU can run this one. */
static int count(void) {
  unsigned long sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < N; i++) sum += scramble(i);
  for (long i = 0; i < N; i++) sum -= scramble(i);
  return sum == 0;
}

/* Every task needs all 16 MiB. The rows' pointers keep it on the CPU. */
static int fetch(void) {
  unsigned long *table = malloc(sizeof *table * ROWS * ROW_WORDS), *rows[ROWS], sum = 0;
  if (!table) return 0;
  for (long i = 0; i < ROWS * ROW_WORDS; i++) table[i] = scramble(i);
  for (int row = 0; row < ROWS; row++) rows[row] = table + row * ROW_WORDS;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < N; i++)
    for (int row = 0; row < ROWS; row++) sum += rows[row][i];
  for (long i = 0; i < N; i++)
    for (int row = 0; row < ROWS; row++) sum -= rows[row][i];
  return sum == 0;
}

static int store(const char *name) {
  unsigned long *stored = omr_data(unsigned long, name, OMR_ROWS | OMR_CREATE, N * 64);
#pragma omp mapreduce for
  for (long i = 0; i < N * 64; i++) stored[i] = scramble(i);
  for (long i = 0; i < N * 64; i++)
    if (stored[i] != scramble(i)) return 0;
  return 1;
}

int main(void) {
  for (char word[64]; scanf("%63s", word) == 1; fflush(stdout))
    puts((!strcmp(word, "count") ? count() : !strcmp(word, "fetch") ? fetch() : store(word)) ? "right" : "wrong");
}
