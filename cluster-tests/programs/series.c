// For each line of standard input, enters a region that any kind of node can run, and prints its result.
#include <stdio.h>

static double rows[4096];

int main(void) {
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        double sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
        for (int row = 0; row < 4096; row++) {
            for (int term = 1; term < 20000; term++) rows[row] += 1.0 / (row + term);
            sum += rows[row];
        }
        printf("%a\n", sum);
    }
}
