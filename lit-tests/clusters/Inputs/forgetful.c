// Imitates an NFS client: an answer that was missing stays so, until its folder is opened.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A step waits for one answer at a time.
static char missing[4096];

int open64(const char *path, int flags, int mode) {
  int (*real)(const char *, int, int) = dlsym(RTLD_NEXT, "open64");
  if (!strstr(path, "/answers/")) return real(path, flags, mode);
  int file = strcmp(path, missing) ? real(path, flags, mode) : -1;
  if (file >= 0) return file;
  snprintf(missing, sizeof missing, "%s", path);
  fclose(fopen(getenv("FORGETFUL"), "w"));
  return errno = ENOENT, -1;
}

void *opendir(const char *path) {
  void *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
  if (strstr(path, "/answers")) missing[0] = 0;
  return real(path);
}
