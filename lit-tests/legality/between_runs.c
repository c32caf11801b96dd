// RUN: env OMR_CC_TRACE=debug omr-cc -O2 -shared -fPIC %s -o %t.so 2>&1 | FileCheck %s
// A `critical` block leaves private data for its next run, or for another block.
// CHECK-COUNT-4: may be used later
#include <stdio.h>

typedef struct {
  long values[4];
} Row;
long total;

void two_buffers(const Row *rows) {
#pragma omp mapreduce
  {
    Row first, second, *now = &first, *before = &second, *spare;
    for (int k = 0; k < 10; k++, spare = now, now = before, before = spare) {
#pragma omp critical
      {
        *now = rows[k];
        if (k) total += before->values[k & 3];
      }
    }
  }
}

void rest_of_text(char **texts) {
#pragma omp mapreduce
  {
    char line[16];
    for (int k = 0; k < 10; k++) {
#pragma omp critical
      {
        snprintf(line, sizeof line, "%s", texts[k]);
        total += line[k];
      }
    }
  }
}

static void visit(long *values, int count, int fills) {
  if (count > 0) visit(values, count - 1, fills), total += fills ? values[count - 1] = count : values[count - 1];
}

void shared_helper(int count) {
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    long values[4];
#pragma omp critical
    visit(values, count, 1);
#pragma omp critical
    visit(values, count, 0);
  }
}

void variable_length(int length) {
#pragma omp mapreduce
  {
    long sums[length];
    for (int k = 0; k < 10; k++) {
#pragma omp critical
      {
        sums[0] = k;
        total += sums[length - 1] = k ? sums[length - 1] + k : 0;
      }
    }
  }
}
