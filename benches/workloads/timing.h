/* Times a region after a warm-up, and prints "SECONDS CHECKSUM". */
#include <omp.h>
#include <stdio.h>

#define TIME(warm_up, measured, checksum)       \
  do {                                          \
    warm_up;                                    \
    double start = omp_get_wtime();             \
    measured;                                   \
    double seconds = omp_get_wtime() - start;   \
    printf("%f %lx\n", seconds, (unsigned long)(checksum)); \
  } while (0)
