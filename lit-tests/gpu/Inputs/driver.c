/* A test double of the CUDA driver. It runs the IR of each kernel on the CPU, as tools/gpu_double.py compiled it.
 *
 * Device memory is a file that the worker cannot reach by address, and kernels run in a child that cannot reach the
 * host's memory. Nothing queued happens until its stream is waited for. Threads run last to first.
 *
 *   DOUBLE_KERNELS  the folder with each NAME.ptx and NAME.so
 *   DOUBLE_LOG      gets a line for each event
 *   DOUBLE_DEVICES  how many devices there are. They share the memory, but each stream belongs to one
 *   DOUBLE_MEMORY   the device's size in KiB
 *   DOUBLE_FAIL     "FUNCTION N CODE": the Nth call of that function fails, and all later calls too unless CODE is 2
 *   DOUBLE_CORRUPT  if set, the data of each copy from the device gets wrong bytes
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700 };
enum { PAGE = 4096, MOST = 4096, MOST_WORDS = 512 };
#define ARENA_BYTES (1ul << 40)

struct range { uint64_t start, bytes; };
struct kernel { void (*run)(const uint64_t *); unsigned words; };
struct step { enum { SEND, RECEIVE, LAUNCH } kind; char *host; struct range device; struct kernel *kernel; unsigned blocks, threads; uint64_t words[MOST_WORDS]; };
struct stream { struct step steps[64]; int count, context; };
struct module { void *library; char *ptx; };

static int file, log_file = -1, sticky, failing_call, failing_code, corrupts, launches_queued;
static char failing[64], *folder;
static uint64_t arena, next, free_bytes = ARENA_BYTES;
static struct range allocations[MOST], pinned[MOST];
static int devices = 1;
/* One more than the device's number. */
static __thread int context;
static pthread_mutex_t one_call = PTHREAD_MUTEX_INITIALIZER;

static unsigned thread, block, block_size, grid_size;
static jmp_buf thread_start;
unsigned double_tid(void) { return thread; }
unsigned double_ntid(void) { return block_size; }
unsigned double_ctaid(void) { return block; }
unsigned double_nctaid(void) { return grid_size; }
void double_exit(void) { _longjmp(thread_start, 1); }
double powi(double x, int n) { return __builtin_powi(x, n); }
float powif(float x, int n) { return __builtin_powif(x, n); }

static void note(const char *event, uint64_t amount) { dprintf(log_file, "%s %lu\n", event, amount); }

static int planned_failure(const char *function) {
  int fails = !strcmp(function, failing) && --failing_call == 0;
  if (fails && failing_code != OUT_OF_MEMORY) sticky = failing_code;
  return fails ? failing_code : sticky;
}
static void leave(int *locked) { pthread_mutex_unlock(&one_call); }
#define ENTER(needs_context) \
  __attribute__((cleanup(leave))) int locked = pthread_mutex_lock(&one_call); \
  for (int error = needs_context && !context ? INVALID_CONTEXT : planned_failure(__func__); error;) return error

static struct range *holder(struct range *all, uint64_t start, uint64_t bytes) {
  for (struct range *each = all; each < all + MOST; each++)
    if (each->start <= start && start + bytes <= each->start + each->bytes) return each;
  return NULL;
}

int cuInit(unsigned flags) {
  char *memory = getenv("DOUBLE_MEMORY"), *log = getenv("DOUBLE_LOG"), *plan = getenv("DOUBLE_FAIL");
  if (memory) free_bytes = atol(memory) << 10;
  if (getenv("DOUBLE_DEVICES")) devices = atoi(getenv("DOUBLE_DEVICES"));
  if (log) log_file = open(log, O_WRONLY | O_APPEND | O_CREAT, 0600);
  if (plan) sscanf(plan, "%63s %d %d", failing, &failing_call, &failing_code);
  folder = strdup(getenv("DOUBLE_KERNELS")), corrupts = !!getenv("DOUBLE_CORRUPT");
  ENTER(0);
  file = memfd_create("device", MFD_CLOEXEC);
  // Far from where a host has its memory.
  next = arena = (uint64_t)mmap((void *)(16ul << 40), ARENA_BYTES, PROT_NONE, MAP_SHARED | MAP_NORESERVE, file, 0);
  return 0;
}

int cuDeviceGetCount(int *count) { ENTER(0); return *count = devices, 0; }
int cuDeviceGet(int *device, int ordinal) { ENTER(0); return *device = ordinal, ordinal < devices ? 0 : INVALID_VALUE; }
int cuDeviceGetName(char *name, int bytes, int device) { return snprintf(name, bytes, "Test double"), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { ENTER(0); return *value = 1, 0; }
int cuDevicePrimaryCtxRetain(intptr_t *handle, int device) { ENTER(0); return *handle = device + 1, 0; }
int cuCtxSetCurrent(intptr_t handle) { ENTER(0); return context = handle, 0; }
int cuStreamCreate(struct stream **stream, unsigned flags) { ENTER(1); return *stream = calloc(1, sizeof **stream), (*stream)->context = context, 0; }

int cuModuleLoadData(struct module **module, const char *ptx) {
  ENTER(1);
  char path[4096], *text = malloc(strlen(ptx) + 2);
  glob_t found = {0};
  snprintf(path, sizeof path, "%s/*.ptx", folder);
  glob(path, 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    FILE *candidate = fopen(found.gl_pathv[i], "r");
    text[fread(text, 1, strlen(ptx) + 1, candidate)] = 0;
    fclose(candidate);
    if (strcmp(text, ptx)) continue;
    strcpy(strrchr(found.gl_pathv[i], '.'), ".so");
    *module = malloc(sizeof **module);
    **module = (struct module){dlopen(found.gl_pathv[i], RTLD_NOW), text};
    return (*module)->library ? 0 : INVALID_PTX;
  }
  return INVALID_PTX;
}

/* As the real driver does, this takes the size of the parameter from the PTX. */
int cuModuleGetFunction(struct kernel **kernel, struct module *module, const char *name) {
  ENTER(1);
  char parameter[64];
  snprintf(parameter, sizeof parameter, ".b8 %s_param_0[", name);
  char *declared = strstr(module->ptx, parameter);
  if (!declared) return NOT_FOUND;
  *kernel = malloc(sizeof **kernel);
  **kernel = (struct kernel){dlsym(module->library, name), atoi(declared + strlen(parameter)) / 8};
  return 0;
}

int cuMemAlloc_v2(uint64_t *start, size_t bytes) {
  ENTER(1);
  if (!bytes) return INVALID_VALUE;
  if (bytes > free_bytes) return note("refused", bytes), OUT_OF_MEMORY;
  free_bytes -= bytes;
  // It ends where a closed page begins, as nearly as its alignment allows.
  uint64_t end = next + (bytes + PAGE - 1) / PAGE * PAGE, garbage[PAGE / 8];
  memset(garbage, 0xa5, PAGE);
  for (; next < end; next += PAGE) pwrite(file, garbage, PAGE, next - arena);
  next += PAGE;
  *holder(allocations, 0, 0) = (struct range){*start = (end - bytes) / 256 * 256, bytes};
  return 0;
}

int cuMemFree_v2(uint64_t start) {
  ENTER(1);
  struct range *allocation = holder(allocations, start, 1);
  if (!allocation || allocation->start != start) return INVALID_VALUE;
  fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start - arena, allocation->bytes);
  free_bytes += allocation->bytes;
  return *allocation = (struct range){0}, 0;
}

int cuMemHostAlloc(void **start, size_t bytes, unsigned flags) {
  ENTER(1);
  *start = memset(malloc(bytes), 0x5a, bytes);
  return *holder(pinned, 0, 0) = (struct range){(uint64_t)*start, bytes}, 0;
}

int cuMemFreeHost(void *start) {
  ENTER(1);
  return *holder(pinned, (uint64_t)start, 1) = (struct range){0}, free(start), 0;
}

static int queue_copy(struct stream *stream, int kind, const void *host, uint64_t device, size_t bytes) {
  if (!holder(pinned, (uint64_t)host, bytes) || !holder(allocations, device, bytes)) return INVALID_VALUE;
  note(kind == SEND ? "sent" : "received", bytes);
  if (kind == SEND && launches_queued) note("overlapped", bytes);
  return stream->steps[stream->count++] = (struct step){kind, (char *)host, {device, bytes}}, 0;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, struct stream *stream) {
  ENTER(1);
  return queue_copy(stream, SEND, from, to, bytes);
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, struct stream *stream) {
  ENTER(1);
  return queue_copy(stream, RECEIVE, to, from, bytes);
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
  ENTER(1);
  if (!holder(allocations, from, bytes)) return INVALID_VALUE;
  return note("recalled", bytes), pread(file, to, bytes, from - arena) != bytes;
}

int cuLaunchKernel(struct kernel *kernel, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, struct stream *stream, void **parameters, void **extra) {
  ENTER(1);
  if (!blocks || !threads || threads > 1024 || grid_y * grid_z * block_y * block_z != 1) return INVALID_VALUE;
  if (stream->context != context) return INVALID_CONTEXT;
  note(context == 1 ? "on_first" : "on_others", 1);
  struct step *step = &stream->steps[stream->count++];
  *step = (struct step){LAUNCH, .kernel = kernel, .blocks = blocks, .threads = threads};
  memcpy(step->words, parameters[0], 8 * kernel->words);
  return note("launched", 1), launches_queued++, 0;
}

static _Noreturn void be_device(struct step *step) {
  signal(SIGSEGV, SIG_DFL);
  char line[4096];
  uint64_t start, end;
  for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
    if ((strstr(line, "omr-memory") || strstr(line, "omr-commons")) && sscanf(line, "%lx-%lx", &start, &end) == 2) mprotect((void *)start, end - start, PROT_NONE);
  for (struct range *each = allocations; each < allocations + MOST; each++)
    if (each->bytes) mprotect((void *)(each->start / PAGE * PAGE), each->start % PAGE + each->bytes, PROT_READ | PROT_WRITE);
  grid_size = step->blocks, block_size = step->threads;
  for (block = grid_size; block--;)
    for (thread = block_size; thread--;)
      if (!_setjmp(thread_start)) step->kernel->run(step->words);
  _exit(0);
}

static int perform(struct step *step) {
  if (step->kind == LAUNCH) {
    int status, child = fork();
    if (!child) be_device(step);
    return launches_queued--, waitpid(child, &status, 0) != child || status ? ILLEGAL_ADDRESS : 0;
  }
  if (!holder(allocations, step->device.start, step->device.bytes)) return ILLEGAL_ADDRESS;
  off_t offset = step->device.start - arena;
  if (step->kind == SEND) return pwrite(file, step->host, step->device.bytes, offset) < 0;
  pread(file, step->host, step->device.bytes, offset);
  for (uint64_t at = 512; corrupts && at < step->device.bytes; at += 1024) step->host[at]++;
  return 0;
}

int cuStreamSynchronize(struct stream *stream) {
  ENTER(1);
  for (int i = 0; i < stream->count && !sticky; i++) sticky = perform(&stream->steps[i]);
  return stream->count = 0, sticky;
}
