// Sums a large table for each line of standard input, having added that line's number to one element.
#include <inttypes.h>
#include <stdio.h>

static uint64_t table[SIZE];

int main(void) {
    uint64_t state = 1, expected = 0, change;
    // These numbers do not compress.
    for (long i = 0; i < SIZE; i++) expected += table[i] = state = state * 0xd1342543de82ef95 + 1;

    while (scanf("%" SCNu64, &change) == 1) {
        table[SIZE / 3] += change;
        expected += change;
        uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
        for (long i = 0; i < SIZE; i++) sum += table[i];
        puts(sum == expected ? "right" : "wrong");
        fflush(stdout);
    }
}
