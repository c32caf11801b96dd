// What the host cannot replay, or a check cannot see, keeps its region on the host.
// RUN: omr-cc -O2 -D_GNU_SOURCE -c %s -o %t.o 2>&1 | FileCheck %s
#include <omp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int counts[100], best, best_path[4], start[4];
char name[64], lines[100][32];

void generator(void) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} flows back
#pragma omp mapreduce
  {
    unsigned seed = omp_get_thread_num();
#pragma omp for
    for (int i = 0; i < 100; i++) {
#pragma omp critical
      counts[rand_r(&seed) % 4]++;
    }
  }
}

static void warn(const char *format, ...) {
  va_list list;
  va_start(list, format);
#pragma omp critical
  best += vprintf(format, list);
  va_end(list);
}

void logger(void) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} uses a `va_list`
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) warn("%d\n", i);
}

static void search(const int *path, int depth, int score) {
  if (depth == 4) {
#pragma omp critical
    if (score > best) best = score, memcpy(best_path, path, sizeof best_path);
    return;
  }
  for (int step = 0; step < 3; step++) {
    int next[4];
    memcpy(next, path, sizeof next);
    next[depth] = step;
    search(next, depth + 1, score + step);
  }
}

void recursion(void) {
  // Only the leaves reach the block, so it becomes a trap.
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) search(start, 0, i);
}

void allocated_text(void) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} a library or another
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    char *text;
    if (asprintf(&text, "%d", i) < 0) abort();
#pragma omp critical
    snprintf(name, sizeof name, "%s", text);
    free(text);
  }
}

void nested_team(void) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} asks about a nested team
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
#pragma omp parallel
#pragma omp critical
    if (best < 9) best += omp_get_num_threads();
  }
}

void fields(void) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} `lines` carries data across a barrier
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < 100; i++)
      for (char *rest = lines[i]; strsep(&rest, ",");) {}
#pragma omp for
    for (int i = 0; i < 100; i++) counts[i] = strlen(lines[99 - i]);
  }
}

void numbered_from_one(int rows, int low) {
  // CHECK: .c:[[@LINE+1]]:{{.*}} lies before the private data
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    int cells[3][8] = {{i}}, *row[3];
    for (int r = 0; r < rows; r++) row[r] = cells[r] - 1;
#pragma omp critical
    for (int r = 0; r < rows; r++) counts[r] += row[r][1];
  }
  // CHECK: .c:[[@LINE+1]]:{{.*}} lies before the private data
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    int *row[3];
    for (int r = 0; r < rows; r++) row[r] = (int *)calloc(8, sizeof(int)) - low;
#pragma omp critical
    for (int r = 0; r < rows; r++) counts[r] += row[r][low];
  }
}
