/* Reads the named files on all cores, each into one buffer that stays in the cache. Prints how many bytes there were. */
#include "timing.h"
#include <fcntl.h>
#include <unistd.h>

static long read_all(int count, char **names) {
  long total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
  for (int i = 0; i < count; i++) {
    static _Thread_local _Alignas(4096) char buffer[256 << 10];
    int file = open(names[i], O_RDONLY);
    for (long got; (got = read(file, buffer, sizeof buffer)) > 0;) total += got;
    close(file);
  }
  return total;
}

int main(int argc, char **argv) {
  long total;
  TIME(read_all(1, argv), total = read_all(argc - 1, argv + 1), total);
}
