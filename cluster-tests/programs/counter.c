// Adds one to every byte of a dataset, again and again. Before each time it prints what the first byte should be.
#include <stdio.h>

#pragma omp mapreduce data
unsigned char cells[SIZE:nodes];

int main(void) {
    for (int generation = cells[0];; generation++) {
        printf("%d\n", generation);
        fflush(stdout);
#pragma omp mapreduce for
        for (long i = 0; i < SIZE; i++) cells[i]++;
    }
}
