// Enters one region for each line of standard input, and prints all that depends on it.
//
// The tests steer it through files in each node's own /tmp. These change when and where iterations run, never what
// they compute:
//
//   hold, hold-I   every iteration, or iteration I, waits until the file is gone
//   slow           iterations take ten times as long
//   crash-I        iteration I writes through a null pointer
//   kill-I         iteration I is killed, as by the kernel when memory runs out
//   trace          gets a line "ENTRY I" when an iteration starts: evidence that does not come from OpenMR
//
// With APPLICATION set, each iteration also replaces an allocation of the host's, reads a file and writes two.
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROWS = 48, COLUMNS = 8192 };

int *volatile nowhere;

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9 + 1;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

// System calls cannot fetch the program's memory, so their arguments are built on the stack.
static int exists(const char *name, int row) {
    char path[32];
    snprintf(path, sizeof path, row < 0 ? "/tmp/%s" : "/tmp/%s-%d", name, row);
    return access(path, F_OK) == 0;
}

static void trace(int entry, int row) {
    char path[32], line[32];
    snprintf(path, sizeof path, "/tmp/%s", "trace");
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    write(file, line, snprintf(line, sizeof line, "%d %d\n", entry, row));
    close(file);
}

static void obey_tests(int entry, int row, int pause) {
    trace(entry, row);
    while (exists("hold", -1) || exists("hold", row)) usleep(20000);
    if (exists("crash", row)) *nowhere = 1;
    if (exists("kill", row)) kill(getpid(), SIGKILL);
    usleep(exists("slow", -1) ? 10 * pause : pause);
}

static double update(uint64_t *totals, const uint64_t *input, int entry, int row, int pause) {
    double sum = 0;
    // Half of the update comes first, so a task that is interrupted leaves changed memory behind.
    for (int i = row * COLUMNS; i < (row + 1) * COLUMNS; i += 2) totals[i] += mix(input[i] + entry);
    obey_tests(entry, row, pause);
    for (int i = row * COLUMNS + 1; i < (row + 1) * COLUMNS; i += 2) {
        totals[i] += mix(input[i] ^ totals[i - 1]);
        sum += (double)(int64_t)totals[i] / (i + 1);
    }
    if (row % 8 == 0) printf("printed by row %d: %016" PRIx64 "\n", row, totals[row * COLUMNS + 1]);
    return sum;
}

static double enter_plainly(uint64_t *totals, const uint64_t *input, int entry, int pause) {
    double sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
    for (int row = 0; row < ROWS; row++) sum += update(totals, input, entry, row, pause);
    return sum;
}

static FILE *open_own(int program, int row, const char *mode) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/application-%d-%d", program, row);
    return fopen(path, mode);
}

// A line that is written twice, or a block that is freed twice, changes the sum or ends the program.
static double enter_as_application(uint64_t *totals, const uint64_t *input, int entry, int pause) {
    static uint64_t *histories[ROWS];
    int program = getpid();
    // An earlier program may have had the same number.
    if (entry == 0) fclose(open_own(program, ROWS, "w"));
    double sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
    for (int row = 0; row < ROWS; row++) {
        uint64_t last = 0;
        FILE *own = open_own(program, row, entry ? "r+" : "w+"), *journal = open_own(program, ROWS, "a");
        while (fscanf(own, "%" SCNx64, &last) == 1) sum += last % 1000;
        histories[row] = realloc(histories[row], (entry + 1) * sizeof **histories);
        fprintf(journal, "%d\n", row);
        sum += update(totals, input, entry, row, pause);
        fprintf(own, "%" PRIx64 "\n", histories[row][entry] = mix(last + totals[row * COLUMNS]));
        fclose(own), fclose(journal);
    }
    FILE *journal = open_own(program, ROWS, "r");
    uint64_t digest = 0;
    for (int row; fscanf(journal, "%d", &row) == 1;) digest += mix(histories[row][entry] + histories[row][entry / 2]);
    fclose(journal);
    printf("journal: %016" PRIx64 "\n", digest);
    return sum;
}

int main(void) {
    uint64_t *input = malloc(sizeof *input * ROWS * COLUMNS), *totals = calloc(ROWS * COLUMNS, sizeof *totals);
    for (int i = 0; i < ROWS * COLUMNS; i++) input[i] = mix(i + 1);

    // The input does not compress, so these bytes would show in any traffic that is not encrypted.
    for (int row = 0; row < ROWS; row++) printf("sample %016" PRIx64 "\n", input[row * COLUMNS + COLUMNS / 2]);

    int pause;
    for (int entry = 0; scanf("%d", &pause) == 1; entry++) {
        // A node that computed from its cache alone would miss this.
        for (int row = 0; row < ROWS; row++) input[row * COLUMNS + entry % 64] += entry + 1;

        double sum = getenv("APPLICATION") ? enter_as_application(totals, input, entry, pause)
                                           : enter_plainly(totals, input, entry, pause);

        uint64_t digest = 0;
        for (int i = 0; i < ROWS * COLUMNS; i++) digest = mix(digest + totals[i]);
        printf("entry %d: %a %016" PRIx64 "\n", entry, sum, digest);
        fflush(stdout);
    }
}
