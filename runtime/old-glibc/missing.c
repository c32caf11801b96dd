/* What an executable had to bring along before glibc 2.33 and 2.34, and now expects of the library. */
#include <fcntl.h>
#include <sys/syscall.h>

#define HIDDEN __attribute__((visibility("hidden")))
/* When building against an old glibc, its own static library has these. */
#define FALLBACK HIDDEN __attribute__((weak))

long syscall(long number, ...);

/* On x86-64 and aarch64, `struct stat` is the kernel's own. */
FALLBACK int fstatat64(int folder, const char *path, void *status, int flags) {
  return syscall(SYS_newfstatat, folder, path, status, flags);
}
FALLBACK int stat64(const char *path, void *status) { return fstatat64(AT_FDCWD, path, status, 0); }
FALLBACK int lstat64(const char *path, void *status) { return fstatat64(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW); }
FALLBACK int fstat64(int file, void *status) { return syscall(SYS_fstat, file, status); }
FALLBACK int fstat(int file, void *status) { return fstat64(file, status); }

typedef void Constructor(int count, char **arguments, char **environment);
extern HIDDEN Constructor *__init_array_start[], *__init_array_end[];

static void run_constructors(int count, char **arguments, char **environment) {
  for (Constructor **each = __init_array_start; each < __init_array_end; each++) (*each)(count, arguments, environment);
}

/* New start-up code passes no function that runs the constructors, and an old glibc would then skip them. */
int __real___libc_start_main(void *main, int count, char **arguments, Constructor *init, void *fini, void *loader_fini,
                             void *stack_end);
HIDDEN int __wrap___libc_start_main(void *main, int count, char **arguments, Constructor *init, void *fini,
                                    void *loader_fini, void *stack_end) {
  return __real___libc_start_main(main, count, arguments, init ? init : run_constructors, fini, loader_fini, stack_end);
}
