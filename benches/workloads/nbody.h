/* The gravity among SIZE bodies. Positions and accelerations are flat arrays of x, y and z. */
#include <math.h>
#include <stdlib.h>

#ifndef SIZE
#define SIZE 20000
#endif

static inline void pull_on(long i, long n, const double *position, const double *mass, double *acceleration) {
  double x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2], ax = 0, ay = 0, az = 0;
  for (long j = 0; j < n; j++) {
    double dx = position[3 * j] - x, dy = position[3 * j + 1] - y, dz = position[3 * j + 2] - z;
    double inverse = 1 / sqrt(dx * dx + dy * dy + dz * dz + 1e-4), pull = mass[j] * inverse * inverse * inverse;
    ax += pull * dx, ay += pull * dy, az += pull * dz;
  }
  acceleration[3 * i] = ax, acceleration[3 * i + 1] = ay, acceleration[3 * i + 2] = az;
}

static double *per_body(int values) { return calloc((long)SIZE * values, sizeof(double)); }

static void place(double *position, double *mass, unsigned seed) {
  for (long i = 0; i < 3L * SIZE; i++) position[i] = rand_r(&seed) / (double)RAND_MAX;
  for (long i = 0; i < SIZE; i++) mass[i] = rand_r(&seed) / (double)RAND_MAX;
}
