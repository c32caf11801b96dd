// Each fault names the dataset and the cause, and loses nothing.
// DEFINE: %{fails} = not env OMR_ENGINE=processes OMR_STRICT=1 %t
// DEFINE: %{says} = 2>&1 | FileCheck %s --implicit-check-not=finished --check-prefix
// RUN: omr-cc -O2 %s -o %t; rm -rf %t.store; export OMR_STORE=%t.store; head -c 4000000 /dev/urandom > %t.in
// RUN: %{fails} %{says} MISSING && not %t %{says} MISSING
// MISSING: error: dataset "v": it is not in the store {{.*}}; add it with `omr data put v FILE`{{.*}} [OMR312]
// RUN: omr data put v %t.in --type float32 && %{fails} %{says} TYPE
// TYPE: dataset "v": it holds float32[1000000], but the program declares uint32[1000000]
// RUN: head -c 400 %t.in | omr data put v - && %{fails} %{says} SIZE
// SIZE: dataset "v": it holds byte[400], but
// RUN: omr data put v %t.in && %{fails} name %{says} NAME && not omr data put ../x %t.in %{says} NAME
// NAME: dataset "../x": this cannot be a name
// A program that is overtaken leaves the other's version whole.
// RUN: %{fails} race 'omr data put v %t.in' %{says} RACE && omr data get v - | cmp - %t.in
// RACE: dataset "v": another program has
// A region that ends the program, or crashes, has no effect.
// RUN: for engine in processes threads off; do for end in exit abort; do \
// RUN:   if env OMR_ENGINE=$engine OMR_STRICT=1 OMR_WORKER_MEMORY=32M %t $end; then exit 1; fi; \
// RUN:   omr data get v - | cmp - %t.in || exit 1; \
// RUN: done; done
// RUN: not %t fork %{says} FORK
// FORK: dataset "v": a forked child cannot use
// Superseded and abandoned blocks go.
// RUN: for round in $(seq 20); do %t sparse $round || exit 1; done; test $(du -sk %t.store | cut -f1) -lt 8500
// RUN: %t && %t && test $(du -sk %t.store | cut -f1) -lt 4200
// RUN: printf 12345678 | dd of=$(ls %t.store/datasets/v/packs/*) bs=1 seek=3000000 conv=notrunc 2>/dev/null
// RUN: %{fails} %{says} CORRUPT && not omr data get v %t.in %{says} CORRUPT && test $(wc -c < %t.in) = 4000000
// CORRUPT: dataset "v": a block in {{.*}} is corrupt
// RUN: echo > $(ls %t.store/datasets/v/versions/*); %{fails} %{says} MANIFEST
// MANIFEST: dataset "v": {{.*}}/versions/{{[0-9]+}} is corrupt
// RUN: omr data rm v && test -z "$(omr data ls)" && test $(du -sk %t.store | cut -f1) -lt 100
#include <omr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma omp mapreduce data
unsigned v[1000000:nodes];

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  int exits = !strcmp(mode, "exit"), aborts = !strcmp(mode, "abort"), status;
  if (!strcmp(mode, "name")) omr_data(int, "../x", OMR_CREATE, 1);
  if (!strcmp(mode, "race") && (*(volatile unsigned *)v, system(argv[2]))) return 0;
  if (!strcmp(mode, "fork")) return (*(volatile unsigned *)v, fork()) ? wait(&status), WEXITSTATUS(status) : v[0];
  if (!strcmp(mode, "sparse")) {
    for (int i = atoi(argv[2]) * 32768; i < 1000000; i += 1000) v[i]++;
    return 0;
  }
#pragma omp mapreduce for
  for (int i = 0; i < 1000000; i++) {
    v[i]++;
    if (i == 900000 && exits) exit(3);
    if (i == 900000 && aborts) abort();
  }
  puts("finished");
}
