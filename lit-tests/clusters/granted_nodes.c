// RUN: omr-cc -O2 %s -o %t && printf 'first\nfirst\n' > %t.granted
// RUN: %on_nodes env OMR_HOSTFILE= OMPI_MCA_orte_default_hostfile=none PBS_NODEFILE=%t.granted %t | FileCheck %s
// RUN: %stats %t.stats 'nodes == ["first"] and slots == 2'
// RUN: %on_nodes env OMR_HOSTFILE= SLURM_JOB_NUM_NODES=2 not %t 2>&1 | FileCheck %s --check-prefix=SLURM
// Without a list of its own, the `mpi` engine takes what a scheduler has granted, and never this machine alone.
// CHECK: 499500
// SLURM: no node of this Slurm job is named; set OMR_ENGINE=slurm
#include <stdio.h>

int main(void) {
  long sum = 0;
#pragma omp mapreduce for schedule(dynamic) reduction(+ : sum)
  for (int i = 0; i < 1000; i++) sum += i;
  printf("%ld\n", sum);
}
