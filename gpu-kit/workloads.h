/* One iteration of each workload, and what surrounds it. The OpenMR program and the CUDA program share these. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __CUDACC__
#define ITERATION static __device__
#else
#define ITERATION static
#endif

ITERATION uint32_t mix(uint32_t x) {
  x = (x ^ x >> 16) * 0x21f0aaadu;
  x = (x ^ x >> 15) * 0x735a2d97u;
  return x ^ x >> 15;
}

ITERATION int hits_in_batch(long batch) {
  uint32_t key = mix(batch);
  int hits = 0;
  for (uint32_t k = 0; k < 1 << 14; k++) {
    float x = (int32_t)(mix(key + 2 * k) >> 8) / 16777216.f, y = (int32_t)(mix(key + 2 * k + 1) >> 8) / 16777216.f;
    hits += x * x + y * y < 1;
  }
  return hits;
}

ITERATION float product_at(long i, long j, long n, const float *a, const float *b) {
  float sum = 0;
  for (long k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
  return sum;
}

/* Of bodies with three coordinates each. */
ITERATION void pull_on(long i, long n, const float *place, const float *mass, float *pull) {
  float x = 0, y = 0, z = 0;
  for (long j = 0; j < n; j++) {
    float dx = place[3 * j] - place[3 * i], dy = place[3 * j + 1] - place[3 * i + 1], dz = place[3 * j + 2] - place[3 * i + 2];
    float squared = dx * dx + dy * dy + dz * dz + 0.01f, strength = mass[j] / (squared * sqrtf(squared));
    x += dx * strength, y += dy * strength, z += dz * strength;
  }
  pull[3 * i] = x, pull[3 * i + 1] = y, pull[3 * i + 2] = z;
}

enum workload { PI, MATMUL, NBODY, ADD };

/* Fills `out` from `a` and `b`, which have `length` elements each. Returns the hits of `pi`. */
static long compute(enum workload workload, long n, long length, const float *a, const float *b, float *out);

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Takes a workload's name and size. Prints the seconds and a checksum of a second run, whose input is new. */
int main(int count, char **arguments) {
  const char *names[] = {"pi", "matmul", "nbody", "add"};
  int workload = PI;
  while (count == 3 && workload <= ADD && strcmp(arguments[1], names[workload])) workload++;
  if (count != 3 || workload > ADD) return fprintf(stderr, "usage: %s pi|matmul|nbody|add SIZE\n", arguments[0]), 2;
  long n = atol(arguments[2]), lengths[] = {1, n * n, 3 * n, n}, length = lengths[workload];
  float *a = (float *)calloc(3 * length, sizeof *a), *b = a + length, *out = b + length;
  double seconds = 0;
  unsigned long checksum = 0;
  for (uint32_t seed = 1, round = 0; round < 2; round++) {
    for (long i = 0; i < 2 * length; i++) a[i] = ((seed = seed * 1664525 + 1013904223) >> 8) / 16777216.f;
    seconds = now();
    checksum = compute((enum workload)workload, n, length, a, b, out);
    seconds = now() - seconds;
  }
  for (long i = 0; i < length * (long)sizeof *out; i++) checksum = checksum * 31 + ((unsigned char *)out)[i];
  printf("%.3f %lx\n", seconds, checksum);
}
