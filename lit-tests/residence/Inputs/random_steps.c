// Usage: random_steps SEED ACTIONS
// A time loop whose regions and host code are drawn from the seed. All arithmetic is on integers, so any right run prints the same.
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t word;
enum { LONGEST = 150000, ARRAYS = 5, ON_HEAP = 3, STATIC = 3, MAPPED = 4, PAGE = 4096 };

static word state, variable[LONGEST], *arrays[ARRAYS], bins[64];
static long n;
static volatile word seen_by_handler, *volatile for_handler;

static word draw(word limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % limit;
}

static word hash(const word *values, long count) {
  word sum = 0;
  for (long i = 0; i < count; i++) sum = sum * 31 + values[i];
  return sum;
}

static void stencil(word *to, const word *from, long reach) {
#pragma omp mapreduce for
  for (long i = reach; i < n - reach; i++) to[i] = from[i - reach] + 3 * from[i] + (from[i + reach] >> 7);
}

static void region(word *a, word *b) {
  long first = draw(n / 2), end = n - draw(n / 2), stride = 1 + draw(5000);
  word salt = draw(1000), sum = 0;
  switch (draw(14)) {
  case 0:
#pragma omp mapreduce for
    for (long i = first; i < end; i++) a[i] += salt * b[i] + i;
    break;
  case 1:
#pragma omp mapreduce for reduction(+ : sum)
    for (long i = 0; i < n; i++) sum += a[i] * (b[i] | 1);
    break;
  case 2:
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) a[i] ^= b[i * stride % n];
    break;
  case 3: { // Two workers meet within a word.
    unsigned char *bytes = (unsigned char *)a;
#pragma omp mapreduce for
    for (long i = first; i < 8 * end - 3; i++) bytes[i] += i + salt;
    break;
  }
  case 4: // Every worker writes every block.
#pragma omp mapreduce for
    for (long column = 0; column < 100; column++)
      for (long i = column; i < end / 4; i += 100) a[i] += column + b[i];
    break;
  case 5:
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) {
      if (a[i] % 512 == 0) {
#pragma omp atomic
        bins[a[i] / 512 % 64]++;
      }
    }
    sum = hash(bins, 64);
    break;
  case 6:
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) {
      a[i] = 5 * a[i] + 1;
      if (i == first) printf("in a task %lu\n", a[i]);
    }
    break;
  case 7: { // It reads and writes the host's stack.
    word small[300];
    for (int i = 0; i < 300; i++) small[i] = i * salt;
#pragma omp mapreduce for
    for (int i = 0; i < 300; i++) small[i] += a[i * (n / 300)];
    sum = hash(small, 300);
    break;
  }
  case 8:
#pragma omp mapreduce
  {
    word own = 0;
#pragma omp for nowait
    for (long i = 0; i < n; i++) own += a[i] = a[i] * 3 + b[i];
#pragma omp critical
    sum += own;
  } break;
  case 9: // Written, and yet mostly unchanged.
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) a[i] = i == first ? salt : a[i] | a[i] >> 63 << 63;
    break;
  default:
    stencil(a, b, draw(4) ? 1 : stride * 3);
    stencil(b, a, 1);
  }
  printf("%lu\n", sum);
}

static void *hash_on_thread(void *array) { return (void *)hash(array, n); }
static void on_signal(int number) { seen_by_handler += ++*for_handler + number; }
static void on_timer(int number) { (void)(number + *(volatile word *)&variable[LONGEST / 2]); }

// What the guard can follow.
static void host_code(int index, int file) {
  word *a = arrays[index], result = 0;
  long first = draw(n), count = 1 + draw(n - first);
  switch (draw(13)) {
  case 0: a[first] += count; break;
  case 1: a[n / 3]++, result = a[first]; break;
  case 2: result = hash(a + first, count); break;
  case 3: memset(a + first, 0, count * sizeof(word)); break;
  case 4: result = pwrite(file, a + first, count * sizeof(word), 0); break;
  case 5: result = pread(file, a + first, count * sizeof(word), 0); break;
  case 6: {
    struct iovec parts[] = {{a + first, count}, {arrays[0], 100000}};
    result = pwritev(file, parts, 2, 8);
    break;
  }
  case 7:
    if (index < ON_HEAP) arrays[index] = realloc(a, (n + draw(3 * n)) * sizeof(word));
    break;
  case 8:
    if (index < ON_HEAP) free(a), arrays[index] = calloc(n, sizeof(word));
    break;
  case 9:
    a = arrays[MAPPED] + first / PAGE * PAGE, count = count / PAGE * PAGE * sizeof(word);
    if (draw(2)) result = madvise(a, count, MADV_DONTNEED);
    else if (count > 0 && !munmap(a, count)) mmap(a, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    break;
  case 10:
#pragma omp parallel for reduction(+ : result)
    for (long i = first; i < first + count; i++) result += a[i] += i;
    break;
  case 11:
    for_handler = a + first;
    kill(getpid(), SIGUSR1);
    while (!seen_by_handler) {}
    result = seen_by_handler, seen_by_handler = 0;
    break;
  default: {
    word *pieces[40];
    for (int i = 0; i < 40; i++) pieces[i] = memset(malloc(100 * i + 8), i, 100 * i + 8);
    for (int i = 0; i < 40; i++) result += *pieces[i], free(pieces[i]);
  }
  }
  printf("host %lu\n", result);
}

// What brings everything home.
static void upheaval(word *a) {
  void *result = 0;
  long special = draw(n);
  switch (draw(4)) {
  case 0:
    fflush(stdout);
    if (!fork()) printf("child %lu\n", hash(a, n)), exit(0);
    wait(0);
    break;
  case 1: {
    pthread_t thread;
    pthread_create(&thread, 0, hash_on_thread, a), pthread_join(thread, &result);
    break;
  }
  case 2:
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) a[i] += i == special && time(0) > 0;
    break;
  default:
#pragma omp mapreduce for
    for (long i = 0; i < n; i++) a[i] = 7 * a[i] + (i == special && getppid() > 0);
  }
  printf("upheaval %lu\n", (word)result);
}

static void at_exit(void) {
  for (int index = 0; index < ARRAYS; index++) printf("%lu\n", hash(arrays[index], n));
}

int main(int argc, char **argv) {
  state = atol(argv[1]);
  n = LONGEST - draw(LONGEST / 2);
  atexit(at_exit);
  // An array that is freed first makes the C library take the others from its heap.
  if (draw(2)) {
    word *volatile first = malloc(8 << 20);
    free(first);
  }
  for (int index = 0; index < ON_HEAP; index++) arrays[index] = malloc(n * sizeof(word));
  arrays[STATIC] = variable;
  arrays[MAPPED] = mmap(0, LONGEST * sizeof(word), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int index = 0; index < ARRAYS; index++)
    for (long i = 0; i < n; i++) arrays[index][i] = index == 2 ? 0 : draw(1 << 30);

  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask);
  sigaction(SIGUSR1, &action, 0);
  action.sa_handler = on_timer;
  sigaction(SIGALRM, &action, 0);
  if (draw(3) == 0) setitimer(ITIMER_REAL, &(struct itimerval){{0, 7000}, {0, 7000}}, 0);

  int file = fileno(tmpfile());
  for (int round = 0; round < 3; round++) stencil(arrays[0], arrays[1], 1);
  for (int left = atoi(argv[2]); left > 0; left--) {
    int index = draw(ARRAYS), other = (index + 1 + draw(ARRAYS - 1)) % ARRAYS, kind = draw(100);
    if (kind < 65) region(arrays[index], arrays[other]);
    else if (kind < 99) host_code(index, file);
    else upheaval(arrays[index]);
  }
}
