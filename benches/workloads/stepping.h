/* The loop bodies and the data of the time loops, which their OpenMP and MPI versions share. */
#include <math.h>
#include <stdlib.h>

static inline double noise(unsigned long i) { return (i * 0x9e3779b97f4a7c15u >> 40) / (double)(1 << 24); }

#define NEW(type, count) ((type *)calloc(count, sizeof(type)))
#define SWAP(a, b) { __typeof__(a) kept = a; a = b, b = kept; }

/* One row of a wave equation on a square. `old` becomes the row of the next step. */
static inline void wave_row(float *restrict old, const float *restrict now) {
  for (long j = 1; j < SIZE - 1; j++)
    old[j] = 2 * now[j] - old[j] + 0.2f * (now[j - SIZE] + now[j - 1] + now[j + 1] + now[j + SIZE] - 4 * now[j]);
}

/* One plane of a heat equation on a cube. */
static inline void heat_plane(float *restrict to, const float *restrict from) {
  const long plane = (long)SIZE * SIZE;
  for (long j = 1; j < SIZE - 1; j++)
    for (long k = j * SIZE + 1; k < (j + 1) * SIZE - 1; k++)
      to[k] = 0.4f * from[k] + 0.1f * (from[k - plane] + from[k - SIZE] + from[k - 1] + from[k + 1] + from[k + SIZE] + from[k + plane]);
}

static inline unsigned long bits_of(const float *values, long count) {
  unsigned long sum = 0;
  for (long i = 0; i < count; i++) sum += ((const unsigned __attribute__((may_alias)) *)values)[i];
  return sum;
}

/* Rows of the five-point Laplacian on a square, in compressed form. */
struct matrix { int *starts, *columns; double *values; };

static inline struct matrix laplacian(long first, long end) {
  struct matrix a = {NEW(int, end - first + 1), NEW(int, 5 * (end - first)), NEW(double, 5 * (end - first))};
  int count = 0;
  for (long row = first; row < end; a.starts[++row - first] = count) {
    long near[] = {row - SIZE, row % SIZE ? row - 1 : -1, row, (row + 1) % SIZE ? row + 1 : -1, row + SIZE};
    for (int k = 0; k < 5; k++)
      if (near[k] >= 0 && near[k] < (long)SIZE * SIZE) a.columns[count] = near[k], a.values[count++] = k == 2 ? 4.0001 : -1;
  }
  return a;
}

static inline double row_times(struct matrix a, long row, const double *vector) {
  double sum = 0;
  for (int k = a.starts[row]; k < a.starts[row + 1]; k++) sum += a.values[k] * vector[a.columns[k]];
  return sum;
}

enum { CENTRES = 16, DIMENSIONS = 8, SUMS = CENTRES * (DIMENSIONS + 1) };

/* Adds a point, and one for its count, to the sums of its nearest centre. Returns that centre. */
static inline int join_nearest(const double *point, const double *centres, double *sums) {
  int best = 0;
  double least = INFINITY;
  for (int c = 0; c < CENTRES; c++) {
    double distance = 0;
    for (int d = 0; d < DIMENSIONS; d++) distance += (point[d] - centres[c * DIMENSIONS + d]) * (point[d] - centres[c * DIMENSIONS + d]);
    if (distance < least) least = distance, best = c;
  }
  for (int d = 0; d < DIMENSIONS; d++) sums[best * (DIMENSIONS + 1) + d] += point[d];
  sums[best * (DIMENSIONS + 1) + DIMENSIONS]++;
  return best;
}

static inline void move_centres(double *centres, const double *sums) {
  for (int c = 0; c < CENTRES; c++)
    for (int d = 0; d < DIMENSIONS; d++)
      centres[c * DIMENSIONS + d] = sums[c * (DIMENSIONS + 1) + d] / fmax(1, sums[c * (DIMENSIONS + 1) + DIMENSIONS]);
}

static inline double scattered(unsigned long i) { return noise(i * i + 1); }

/* Moves a body, from the positions of all bodies at the last step. */
static inline void orbit(long i, const double *from, double *to, double *velocity) {
  double pull[3] = {0};
  for (long j = 0; j < SIZE; j++) {
    double dx = from[3 * j] - from[3 * i], dy = from[3 * j + 1] - from[3 * i + 1], dz = from[3 * j + 2] - from[3 * i + 2];
    double inverse = 1 / sqrt(dx * dx + dy * dy + dz * dz + 1e-2), cube = inverse * inverse * inverse;
    pull[0] += cube * dx, pull[1] += cube * dy, pull[2] += cube * dz;
  }
  for (int d = 0; d < 3; d++) to[3 * i + d] = from[3 * i + d] + (velocity[3 * i + d] += 1e-9 * pull[d]);
}
