#include <stdio.h>
#include <unistd.h>

// A system call cannot fetch the host's memory, so it gets a copy.
static int is_first_time(const char *marker) {
  char path[4096];
  snprintf(path, sizeof path, "%s", marker);
  return !unlink(path);
}
