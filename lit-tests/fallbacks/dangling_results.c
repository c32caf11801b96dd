// RUN: %like_openmp %s --falls-back OMR304
// Pointers to a worker's own memory, where no type shows them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int row;
  union {
    long number;
    char *text;
  };
} Failure;
#pragma omp declare reduction(earliest:Failure : omp_out = omp_in.row < omp_out.row ? omp_in : omp_out) \
    initializer(omp_priv = {1000})

int codes[1000] = {[700] = 2, [900] = 13};

int main(void) {
  Failure allocated = {1000}, in_library = {1000};
#pragma omp mapreduce for reduction(earliest : allocated)
  for (int i = 0; i < 1000; i++)
    if (codes[i] && i < allocated.row) {
      allocated.row = i;
      snprintf(allocated.text = malloc(32), 32, "code %d", codes[i]);
    }
#pragma omp mapreduce for reduction(earliest : in_library)
  for (int i = 0; i < 1000; i++)
    if (codes[i] && i < in_library.row) in_library.row = i, in_library.text = strerror(codes[i]);
  unsigned long address = 0;
#pragma omp mapreduce for reduction(| : address)
  for (int i = 0; i < 64; i++)
    if (i == 37) address |= (unsigned long)calloc(1, 8);
  printf("%s, %s, %ld\n", allocated.text, in_library.text, *(long *)address);
}
