// RUN: omr-c++ -O2 -shared -fPIC %s -o %t.so 2> %t.log && FileCheck %s < %t.log
// RUN: omr-c++ -O0 -shared -fPIC %s -o %t.so 2> %t.log && FileCheck %s < %t.log
// Effects that no load or store of the region shows.
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <omp.h>
#include <sstream>
#include <xmmintrin.h>

struct OverText : std::streambuf {
  OverText(char *text) { setg(text, text, text + 2); }
};

struct Counting : std::stringbuf {
  int sync() override { return omp_get_thread_num(); }
};

void stream_buffers(char *text, std::streambuf *hosts, int *out) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} stream buffer of the program's own class
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    OverText buffer(text + 2 * i);
    std::istream(&buffer) >> out[i];
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} stream buffer of the program's own class
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    Counting buffer;
    std::ostream(&buffer) << i << std::flush;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} stream buffer that was made outside the region
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++)
    if (i == 7) std::ostream(hosts) << i;
}

int count, levels[100];
double ratios[100];

void in_critical_blocks(const char *format, int *out) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} flows back into the task
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    int width = 0;
#pragma omp critical
    printf("%d%n", count++, &width);
    out[i] = width;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} flows back into the task
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    int width = 0;
#pragma omp critical
    printf(format, count++, &width);
    out[i] = width;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} flows back into the task
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    errno = 0;
#pragma omp critical
    levels[count++] = strtol(format + i, nullptr, 10);
    out[i] = errno;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} flows back into the task
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    errno = 0;
#pragma omp critical
    printf("%d %ls", count++, (const wchar_t *)format);
    out[i] = errno;
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} flows back into the task
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    errno = 0;
#pragma omp critical
    levels[count++] = strtol(format + i, nullptr, 10);
    printf(format, i);
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} flows back into the task
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    errno = 0;
#pragma omp critical
    levels[count++] = strtol(format + i, nullptr, 10);
    printf("%-30m");
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} asks about the task's exceptions
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
#pragma omp critical
    levels[count++] = std::uncaught_exceptions();
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} sets a floating-point mode
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
#pragma omp critical
    ratios[count++] /= 3;
    _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
  }
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} asks about a nested team
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
#pragma omp parallel
#pragma omp critical
    levels[count++] = omp_get_level();
  }
}

static long *aligned(char *raw) { return (long *)(raw + (-(uintptr_t)raw & 63)); }

void aligned_by_hand(long *sums) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} computes with the address of private data
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    char *raw = (char *)calloc(1, 512);
    memset(raw + 64, i, 64);
#pragma omp critical
    if (*sums >= 0)
      for (int k = 0; k < count; k++) sums[k] += aligned(raw)[k];
    free(raw);
  }
}

void exchanges_that_may_fail(long *cells) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} atomically
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) {
    long seen = __atomic_load_n(cells + i, __ATOMIC_RELAXED), tries = 0;
    do seen = __sync_val_compare_and_swap(cells + i, seen, i + tries);
    while (++tries < count);
  }
}

static void copy_words(void *to, const void *from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) {
    uint32_t word;
    memcpy(&word, (const char *)from + at, 4);
    memcpy((char *)to + at, &word, 4);
  }
}

long data[100];

void pointer_in_halves(int *out) {
  // CHECK-DAG: .cpp:[[@LINE+1]]:{{.*}} carries data across a barrier
#pragma omp mapreduce
  {
#pragma omp for
    for (int i = 0; i < 100; i++) data[i] = i;
#pragma omp for
    for (int i = 0; i < 100; i++) {
      long zero = 0, *chosen = &zero, *other = &data[99 - i];
      copy_words(&chosen, &other, sizeof chosen);
      out[i] = *chosen;
    }
  }
}
