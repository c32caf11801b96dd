// An engine that cannot start is warned of once, whatever the number of regions, and the host does the work.
// DEFINE: %{fails} = rm -f %t.stats; timeout 120 env -u SLURM_JOB_NODELIST OMR_PLACEMENT=engine OMR_STATS=%t.stats
// DEFINE: %{check} = %t 2>&1 | FileCheck %s --implicit-check-not=omr: --check-prefixes
// RUN: omr-cc -O2 %s -o %t; rm -rf %t.bin %t.log; mkdir %t.bin
// RUN: %{fails} OMR_ENGINE=slurm %{check} SLURM,CHECK
// RUN: %stats %t.stats 'engine == "threads" and "OMR307" in fallback'
// SLURM: omr: {{.*}} warning: {{.*}} there is no Slurm allocation; start the program with `omr run`{{.*}} [OMR307]
// RUN: %{fails} OMR_ENGINE=spark PATH=%t.bin %{check} SPARK,CHECK
// SPARK: omr: {{.*}} spark-submit is not found; run `pip install pyspark`
// RUN: %{fails} OMR_ENGINE=spark SPARK_HOME=%t.bin %{check} HOME,CHECK
// HOME: omr: {{.*}} SPARK_HOME is {{.*}}, which has no bin/spark-submit
// RUN: %{fails} OMR_ENGINE=spark SPARK_HOME=%spark/home OMR_SPARK_MASTER=nonsense OMR_LOG=%t.log %{check} MASTER,CHECK
// MASTER: omr: {{.*}} spark-submit ended: {{.*}}aster{{.*}} (the log is {{.*}}.log)
// RUN: grep -q nonsense %t.log || grep -q 'Master must' %t.log
// RUN: %{fails} OMR_ENGINE=mpi PATH=%t.bin %{check} MPI,CHECK
// MPI: omr: {{.*}} `mpirun` is not on the PATH
// RUN: printf '#!/bin/sh\necho "ssh: no way" >&2; exit 1' > %t.bin/mpirun; chmod +x %t.bin/mpirun
// RUN: %{fails} OMR_ENGINE=mpi PATH=%t.bin %{check} NODES,CHECK
// NODES: omr: {{.*}} localhost did not join: ssh: no way; check that `mpirun
// RUN: echo '-oops' > %t.hosts; %{fails} OMR_ENGINE=mpi PATH=%t.bin OMR_HOSTFILE=%t.hosts %{check} FILE,CHECK
// FILE: omr: {{.*}} "-oops" is not the name of a node
// RUN: %{fails} OMR_ENGINE=mpi OMR_LOG=%t.bin %{check} LOG,CHECK
// LOG: omr: {{.*}} cannot be written: {{.*}} set OMR_LOG
// RUN: %{fails} OMR_ENGINE=ssh %{check} HOSTS,CHECK
// HOSTS: omr: {{.*}} no node is named; set OMR_HOSTS

// CHECK: sums 4950 9900
#include <stdio.h>

int main(void) {
  int first = 0, second = 0;
#pragma omp mapreduce for reduction(+:first)
  for (int i = 0; i < 100; i++) first += i;
#pragma omp mapreduce for reduction(+:second)
  for (int i = 0; i < 100; i++) second += 2 * i;
  printf("sums %d %d\n", first, second);
}
