// RUN: %like_openmp %s -lz
// Each iteration uses files of its own, through each of the C interfaces.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { N = 24, LARGE = 300000 };
char large[LARGE], copies[N][LARGE];

static char *name(char *to, const char *kind, int i) { return sprintf(to, "%s%d", kind, i), to; }

static long with_streams(int i) {
  char path[32], other[32], *line = NULL;
  size_t room = 0;
  long sum = 0, value;
  errno = 0;
  FILE *in = fopen(name(path, "in/", i), "r");
  if (!in) return -errno;
  if (getline(&line, &room, in) > 0) sum += atol(line);
  while (fscanf(in, "%ld", &value) == 1) sum += value;
  sum += feof(in) + ftell(in);
  fclose(in), free(line);

  FILE *out = fopen(name(path, "new", i), "w+");
  fprintf(out, "%ld and more\n", sum);
  fseek(out, 0, SEEK_SET);
  sum += fgetc(out);
  fclose(out);
  sum += rename(path, name(other, "out", i)) + access(path, F_OK);
  out = fopen(other, "a");
  sum += ftell(out), fputs("the end\n", out), fclose(out);
  if (i % 3 == 0) sum += remove(name(path, "in/", i)) + (fopen(path, "r") == NULL);

  FILE *scratch = tmpfile();
  fwrite(large, 1, LARGE, scratch), rewind(scratch);
  sum += fread(copies[i], 1, LARGE, scratch);
  return sum + fclose(scratch);
}

static long with_descriptors(int i) {
  struct stat status;
  int in = open("large", O_RDONLY), out = open("table", O_WRONLY | O_CREAT, 0644);
  long sum = fstat(in, &status) + status.st_size + stat("none/x", &status) + errno;
  sum += pread(in, copies[i], LARGE, 1000 * i) + lseek(in, -i, SEEK_END) + read(in, &status, sizeof status);
  const char *mapped = mmap(NULL, LARGE, PROT_READ, MAP_PRIVATE, in, 0);
  sum += mapped[9999 * i] + munmap((void *)mapped, LARGE);
  sum += pwrite(out, &sum, sizeof sum, i * sizeof sum) + close(out) + close(in);

  FILE *rows = fopen("rows", "r+");
  fseek(rows, 4 * i, SEEK_SET), fprintf(rows, "%3d\n", i), fclose(rows);
  DIR *folder = opendir("in");
  for (struct dirent *entry; (entry = readdir(folder));) sum += strlen(entry->d_name) * (entry->d_type != DT_DIR);
  return sum + closedir(folder) + mkdir("in", 0777);
}

static long with_zlib(int i) {
  char path[32], text[64];
  gzFile file = gzopen(name(path, "packed", i), "wb");
  gzprintf(file, "%d\n", i * i), gzwrite(file, large, LARGE), gzclose(file);
  file = gzopen(path, "rb");
  long sum = atol(gzgets(file, text, sizeof text)) + gzread(file, copies[i], LARGE);
  return sum + gzclose(file);
}

int main(void) {
  char path[32];
  long found[3][N];
  mkdir("in", 0777);
  for (int i = 0; i < LARGE; i++) large[i] = i * 7 % 101;
  for (int i = 1; i < N; i++) {
    FILE *in = fopen(name(path, "in/", i), "w");
    fprintf(in, "%d\n%d %d\n", i, 2 * i, 3 * i), fclose(in);
  }
  FILE *file = fopen("large", "w");
  fwrite(large, 1, LARGE, file), fclose(file);
  file = fopen("rows", "w");
  fwrite(large, 4, N, file), fclose(file);

#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < N; i++) found[0][i] = with_streams(i);
  printf("%d\n", memcmp(copies[N - 1], large, LARGE));
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < N; i++) found[1][i] = with_descriptors(i);
  printf("%d\n", memcmp(copies[7], large + 7000, LARGE - 7000));
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < N; i++) found[2][i] = with_zlib(i);

  // A file for each thread, and one descriptor for all.
  int shared = open("large", O_RDONLY);
#pragma omp mapreduce private(path) num_threads(3)
  {
    FILE *own = fopen(name(path, "part", omp_get_thread_num()), "w");
#pragma omp for schedule(static)
    for (int i = 0; i < N; i++) fprintf(own, "%ld %d\n", pread(shared, copies[i], 9, 100 * i), i);
    fclose(own);
  }
#pragma omp mapreduce for private(path)
  for (int i = 0; i < N; i++) {
    FILE *own = fopen(name(path, "packed", i), "r+");
    long count = fread(copies[i], 1, LARGE, own);
    fseek(own, 1, SEEK_SET), fwrite(copies[i] + 9, 1, count / 2, own), found[2][i] += count + feof(own), fclose(own);
  }
  for (int i = 0; i < N; i++) printf("%ld %ld %ld\n", found[0][i], found[1][i], found[2][i]);
}
