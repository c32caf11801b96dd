// RUN: %like_openmp %s --levels=-O2
// The program closes the workers' sockets and gets their numbers again for a file of its own.
#include <stdio.h>
#include <unistd.h>

static long total(void) {
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 1000; i++) sum += i;
  return sum;
}

int main(void) {
  long first = total(), open = 0;
  for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
  int file = fileno(tmpfile());
  while (dup(file) < 30) {}
  long second = total();
  for (int descriptor = file; descriptor <= 30; descriptor++) open += lseek(descriptor, 0, SEEK_END) == 0;
  printf("%ld %ld %ld\n", first, second, open);
}
