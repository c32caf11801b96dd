/* A dynamic loop whose SIZE long iterations come first. Sleeps stand for work, so eight threads need no eight cores. */
#include "elements.h"
#include "timing.h"

enum { JOBS = 1000, LONG_MICROSECONDS = 100000, SHORT_MICROSECONDS = 100 };

static uint64_t results[JOBS];

static void run_jobs(void) {
#pragma omp mapreduce for schedule(dynamic) num_threads(8)
  for (long i = 0; i < JOBS; i++) {
    usleep(i < SIZE ? LONG_MICROSECONDS : SHORT_MICROSECONDS);
    results[i] = word(FIRST, i);
  }
}

int main(void) { TIME(, run_jobs(), sum_weighted(results, JOBS)); }
