// Prints its arguments, and the size of the team in a region that can see it. Ends with status 7.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) printf("[%s]\n", arguments[i]);
    int threads = omp_get_max_threads(), *present = calloc(threads, sizeof *present), team = 0;
#pragma omp mapreduce
    present[omp_get_thread_num()] = 1;
    for (int i = 0; i < threads; i++) team += present[i];
    printf("a team of %d\n", team);
    return 7;
}
