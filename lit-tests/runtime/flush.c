// On the host's threads, fflush(NULL) reaches the files that tasks write.
// RUN: omr-cc -O2 %s -o %t && env OMR_STRICT=1 %t %t.log && grep written %t.log
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
  FILE *log = fopen(arguments[1], "w");
#pragma omp mapreduce for
  for (int i = 0; i < 4; i++) {
    fputs("written\n", log);
    fflush(NULL);
  }
  _exit(0);
}
