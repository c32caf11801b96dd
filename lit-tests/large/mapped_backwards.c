// A dataset that is fetched a block at a time stays within the kernel's limit of 65,530 mappings.
// REQUIRES: full
// RUN: omr-cc -O2 %s -o %t; rm -rf %t.store; export OMR_STORE=%t.store OMR_WORKER_MEMORY=8G
// RUN: %t write && %t | FileCheck %s && rm -r %t.store
// CHECK: 70000 blocks are right
#include <omr.h>
#include <stdio.h>

enum { BLOCKS = 70000, WORDS = 8192 };

int main(int count, char **arguments) {
  long *words = omr_data2(long, "wide", OMR_BLOCKS | (count > 1 ? OMR_CREATE : 0), BLOCKS, WORDS), right = 0;
  for (long block = 0; count > 1 && block < BLOCKS; block++) words[block * WORDS] = block;
  for (long block = BLOCKS - 1; count == 1 && block >= 0; block--) right += words[block * WORDS] == block;
  printf("%ld blocks are right\n", right);
}
