"""What every generated program starts with."""

from region import Traits

SYSTEM_HEADERS = ["assert.h", "math.h", "omp.h", "signal.h", "stdbool.h", "stdio.h", "stdlib.h", "string.h", "unistd.h"]

# Clang takes longer to read the headers than a program, so most programs declare what they call.
DECLARATIONS = """#include <assert.h>
#define bool _Bool
#define SIGALRM 14
typedef unsigned long size_t;
typedef struct _IO_FILE FILE;
typedef enum { omp_sched_static = 1, omp_sched_dynamic } omp_sched_t;
typedef struct { void *lock; } omp_lock_t;
extern FILE *stdout;
FILE *fopen(const char *, const char *);
int fclose(FILE *);
size_t fread(void *, size_t, size_t, FILE *), fwrite(const void *, size_t, size_t, FILE *);
void omp_init_lock(omp_lock_t *), omp_set_lock(omp_lock_t *), omp_unset_lock(omp_lock_t *);
int printf(const char *, ...), fprintf(FILE *, const char *, ...), snprintf(char *, size_t, const char *, ...);
int puts(const char *), usleep(unsigned), getppid(void);
void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), free(void *);
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
size_t strlen(const char *);
char *strchr(const char *, int);
long strtol(const char *, char **, int);
double sqrt(double), fmod(double, double), erand48(unsigned short[3]);
unsigned ualarm(unsigned, unsigned);
void (*signal(int, void (*)(int)))(int);
int omp_get_thread_num(void), omp_get_num_threads(void), omp_get_level(void), omp_get_active_level(void);
void omp_set_schedule(omp_sched_t, int), omp_set_max_active_levels(int);"""

HELPERS = """typedef unsigned long long u64;
typedef u64 (*transform)(u64);
static inline u64 mix(u64 x) { x = (x + 1) * 0x9e3779b97f4a7c15ULL; return x ^ x >> 29; }
static inline u64 bits_of(double x) { u64 b; memcpy(&b, &x, sizeof b); return b ^ b >> 44; }
static inline long opaque(long x) { volatile long hidden = x; return hidden; }
static inline void *disguise(void *p) { void *volatile hidden = p; return hidden; }
static inline int ascending(const void *a, const void *b) {
u64 x = *(const u64 *)a, y = *(const u64 *)b;
return (x > y) - (x < y);
}
// The thread to which libomp's schedule(static) gives iteration k of n.
static inline long block_of(long k, long n, long team) {
long size = n / team, longer = n % team;
return k < longer * (size + 1) ? k / (size + 1) : (k - longer) / size;
}"""


def prelude(traits: Traits, *, system_headers: bool) -> str:
    if not system_headers:
        return f"{DECLARATIONS}\n{HELPERS}"
    names = [*SYSTEM_HEADERS, *sorted(traits.includes)]
    if traits.cxx:
        # C++'s math.h costs as much as its containers.
        names.remove("math.h")
    math = ['extern "C" double sqrt(double) noexcept, fmod(double, double) noexcept;'] * traits.cxx
    return "\n".join([*(f"#include <{name}>" for name in names), *math, HELPERS])
