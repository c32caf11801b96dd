// RUN: env TZ=XYZ-5:30 %like_openmp %s --levels=-O2
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

int main(void) {
  char texts[20][64], host[256];
  int process = getpid(), agreeing = 0;
  gethostname(host, sizeof host);
#pragma omp mapreduce for reduction(+ : agreeing)
  for (int i = 0; i < 20; i++) {
    char own[256];
    struct tm parts;
    struct rusage usage;
    time_t moment = 40000000L * i;
    strftime(texts[i], sizeof texts[i], "%F %T %Z", localtime_r(&moment, &parts));
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 200;)
      for (volatile int step = 0; step < 300000; step++) {}
    gethostname(own, sizeof own), getrusage(RUSAGE_SELF, &usage);
    agreeing += getpid() == process && !isatty(1) && !strcmp(own, host) && mktime(&parts) == moment && usage.ru_maxrss > 0;
  }
  printf("%d %s\n", agreeing, texts[19]);
}
