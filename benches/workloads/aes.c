/* Encrypts a dataset of SIZE blocks with AES-128 (FIPS 197) in ECB mode. A workload, not a cipher to rely on. */
#include "elements.h"
#include "timing.h"
#include <string.h>

enum { BLOCK = 16, ROUNDS = 10 };

#pragma omp mapreduce data create
uint8_t plain[SIZE:nodes][BLOCK];
#pragma omp mapreduce data create
uint8_t result[SIZE:nodes][BLOCK];

static uint8_t substitute[256], keys[ROUNDS + 1][BLOCK] = {"sixteen byte key"};

static inline uint8_t twice(uint8_t x) { return x << 1 ^ (x >> 7) * 0x1b; }

/* The field's inverse, then an affine map. The powers of 3 are the whole field but zero. */
static void make_substitution(void) {
  uint8_t powers[256] = {1};
  for (int i = 1; i < 256; i++) powers[i] = powers[i - 1] ^ twice(powers[i - 1]);
  substitute[0] = 0x63;
  for (int i = 0; i < 255; i++) {
    unsigned inverse = powers[255 - i], spread = 0;
    for (int shift = 0; shift < 5; shift++) spread ^= inverse << shift;
    substitute[powers[i]] = spread ^ spread >> 8 ^ 0x63;
  }
}

static void expand_key(void) {
  uint8_t constant = 1;
  for (int round = 1; round <= ROUNDS; round++, constant = twice(constant)) {
    uint8_t *last = keys[round - 1], *key = keys[round];
    for (int i = 0; i < 4; i++) key[i] = last[i] ^ substitute[last[12 + (i + 1) % 4]] ^ (i ? 0 : constant);
    for (int i = 4; i < BLOCK; i++) key[i] = last[i] ^ key[i - 4];
  }
}

static inline void mix_column(uint8_t *column) {
  uint8_t first = column[0], all = first ^ column[1] ^ column[2] ^ column[3];
  for (int i = 0; i < 4; i++) column[i] ^= all ^ twice(column[i] ^ (i < 3 ? column[i + 1] : first));
}

static void encrypt_block(const uint8_t *from, uint8_t *to) {
  uint8_t state[BLOCK], next[BLOCK];
  for (int i = 0; i < BLOCK; i++) state[i] = from[i] ^ keys[0][i];
  for (int round = 1; round <= ROUNDS; round++) {
    /* Byte i is in row i % 4, and each row moves left by its number. */
    for (int i = 0; i < BLOCK; i++) next[i] = substitute[state[(i + 4 * (i % 4)) % BLOCK]];
    if (round < ROUNDS)
      for (int i = 0; i < BLOCK; i += 4) mix_column(next + i);
    for (int i = 0; i < BLOCK; i++) state[i] = next[i] ^ keys[round][i];
  }
  memcpy(to, state, BLOCK);
}

static void fill(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) {
    uint64_t words[] = {word(FIRST, 2 * i), word(FIRST, 2 * i + 1)};
    memcpy(plain[i], words, BLOCK);
  }
}

static void encrypt_all(void) {
#pragma omp mapreduce for
  for (long i = 0; i < SIZE; i++) encrypt_block(plain[i], result[i]);
}

static uint64_t checksum(void) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < SIZE; i++) {
    uint64_t words[2];
    memcpy(words, result[i], BLOCK);
    sum += weighted(words[0], 2 * i) + weighted(words[1], 2 * i + 1);
  }
  return sum;
}

int main(void) {
  make_substitution();
  expand_key();
  TIME(fill(), encrypt_all(), checksum());
}
