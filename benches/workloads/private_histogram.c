/* The distances from SIZE points to others nearby. Each thread has a histogram, merged once in a critical block. */
#include <math.h>

#include "elements.h"
#include "timing.h"

enum { BINS = 64, CELLS = 20000, POINTS_IN_CELL = 10, CELL_STRIDE = 50 };
#define RADIUS 0.1

struct cell {
  int count;
  double *points;
};

static void count_pairs(const struct cell *cells, int cell_count, const double *points, int count, uint64_t *bins) {
#pragma omp mapreduce
  {
    uint64_t own[BINS] = {0};
#pragma omp for nowait schedule(dynamic)
    for (int i = 0; i < count; i++)
      for (int c = i % CELL_STRIDE; c < cell_count; c += CELL_STRIDE)
        for (int j = 0; j < cells[c].count; j++) {
          const double *from = points + 3 * i, *to = cells[c].points + 3 * j;
          double dx = from[0] - to[0], dy = from[1] - to[1], dz = from[2] - to[2];
          double square = dx * dx + dy * dy + dz * dz;
          if (square < RADIUS * RADIUS) own[(int)(sqrt(square) * (BINS / RADIUS))]++;
        }
#pragma omp critical
    for (int bin = 0; bin < BINS; bin++) bins[bin] += own[bin];
  }
}

static double *new_points(int count) {
  double *points = malloc(3 * sizeof *points * count);
  for (int i = 0; i < 3 * count; i++) points[i] = drand48();
  return points;
}

int main(void) {
  struct cell *cells = malloc(CELLS * sizeof *cells);
  for (int c = 0; c < CELLS; c++) cells[c] = (struct cell){POINTS_IN_CELL, new_points(POINTS_IN_CELL)};
  double *points = new_points(SIZE);
  uint64_t *bins = calloc(BINS, sizeof *bins);
  TIME(, count_pairs(cells, CELLS, points, SIZE, bins), sum_weighted(bins, BINS));
}
