/* Times REPEAT runs of a region after WARM_UPS warm-ups, and prints "SECONDS CHECKSUM". A result that depends on
 * rounding adds a number, which is compared within a tolerance where the compiler may fuse operations. */
#pragma once
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef REPEAT
#define REPEAT 1
#endif
#ifndef WARM_UPS
#define WARM_UPS 1
#endif
#ifndef PAUSE
#define PAUSE 0 /* seconds after the first warm-up, in which the other nodes join */
#endif

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

#define MEASURE(warm_up, measured, ...)                         \
  do {                                                          \
    for (int pass = 0; pass < WARM_UPS; pass++) {               \
      if (PAUSE && pass == 1) sleep(PAUSE);                     \
      warm_up;                                                  \
    }                                                           \
    double start = now();                                       \
    for (int repeat = 0; repeat < REPEAT; repeat++) (measured); \
    double seconds = now() - start;                             \
    __VA_ARGS__;                                                \
  } while (0)

static inline void print_whole(double seconds, unsigned long checksum) { printf("%.9f %lx\n", seconds, checksum); }

static inline void print_reals(double seconds, const double *values, long count) {
  unsigned long hash = 0, bits;
  double sum = 0;
  for (long i = 0; i < count; i++) {
    memcpy(&bits, values + i, sizeof bits);
    hash = hash * 31 + bits;
    sum += __builtin_fabs(values[i]) * (1 + i % 251);
  }
  printf("%.9f %lx %.17g\n", seconds, hash, sum);
}

#define TIME(warm_up, measured, checksum) MEASURE(warm_up, measured, print_whole(seconds, checksum))
#define TIME_REALS(warm_up, measured, values, count) MEASURE(warm_up, measured, print_reals(seconds, values, count))
