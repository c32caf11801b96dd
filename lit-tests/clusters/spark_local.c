// With only the pyspark package, Spark runs in local mode. Each entry is a job, and a killed worker is replaced.
// RUN: omr-cc -O2 -fomr-safe=unlink,kill,getpid %s -o %t && %t %t.none > %t.wanted
// RUN: rm -rf %t.events %t.log; mkdir -p "%t.events/a b"; touch %t.marker
// RUN: %on_spark env OMR_LOG=%t.log JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 \
// RUN:   OMR_SPARK_ARGS="-c spark.eventLog.enabled=true -c spark.eventLog.compress=false -c 'spark.eventLog.dir=%t.events/a b'" \
// RUN:   %t %t.marker 2>&1 | diff %t.wanted -
// RUN: %stats %t.stats 'engine == "spark" and nodes == ["localhost (executor driver)"] and task_counts == [tasks]' \
// RUN:   'bytes_out > 0 and (retries > 0) == (index == 1)'
// RUN: cat "%t.events/a b"/*/events* | FileCheck %s
// CHECK: "spark.master":"local[*]"
// CHECK-COUNT-3: SparkListenerJobStart{{.*}}"spark.job.description":"{{.*}}spark_local.c:[[#@LINE+12]]"
// CHECK: SparkListenerApplicationEnd
// RUN: grep -q 'has joined' %t.log
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "../runtime/Inputs/first_time.h"

int main(int argc, char **argv) {
  static double cells[1000];
  for (int round = 0; round < 3; round++) {
#pragma omp mapreduce for
    for (int i = 0; i < 1000; i++) {
      cells[i] += 1.0 / (i + round + 1);
      if (i % 400 == 0) printf("%d %a\n", i, cells[i]);
      if (round == 1 && i == 900 && is_first_time(argv[1])) kill(getpid(), SIGKILL);
    }
  }
}
