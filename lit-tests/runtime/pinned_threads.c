// Workers use all the program's cores although libomp has pinned the thread that starts them, and pin their own slots as it
// does. The program prints the CPUs that each of its workers' threads may run on.
// REQUIRES: two-cpus
// RUN: omr-cc -O2 %s -o %t
// DEFINE: %{run} = %on_workers taskset -c 0,1 env OMR_ADVERSE=1 OMR_TASKS=8
// RUN: %{run} OMR_WORKERS=2 %t %t.stats | diff - <(echo 0-1)
// RUN: %{run} OMR_WORKERS=2 OMP_PLACES=threads %t %t.stats | diff - <(printf '%%s\n' 0 0-1 1)
// RUN: %{run} OMR_WORKERS=2 OMP_PLACES='{1}' OMP_PROC_BIND=true %t %t.stats | diff - <(echo 1)
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  double sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < 1000000; i++) sum += 1.0 / (i + 1);
  setenv("STATS", arguments[1], 1);
  return sum < 1 || system("for id in $(grep -o 'worker process [0-9]*' $STATS | cut -d' ' -f3); do "
                           "sed -n 's/^Cpus_allowed_list:.//p' /proc/$id/task/*/status; done | sort -u");
}
