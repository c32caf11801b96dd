// Built without omr-cc, so that no mapper has these.
#include <omp.h>
#include <unistd.h>

void store_later(int *target) {
#pragma omp task
  usleep(20000), *target = 7;
}

void fill(int *row) {
#pragma omp for
  for (int i = 0; i < 16; i++) row[i] = 1;
}

void ask(int *answer) { *answer = 10 * omp_get_num_threads() + omp_get_thread_num(); }
