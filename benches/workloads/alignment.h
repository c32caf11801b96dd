/* Local alignment with affine gaps, of SIZE protein sequences behind pointers. */
#include <stdlib.h>

#ifndef SIZE
#define SIZE 160
#endif

enum { WARM_COUNT = SIZE < 20 ? SIZE : 20, LONGEST = 512, LETTERS = 20, OPEN = 11, EXTEND = 1 };

struct sequence { int length; unsigned char *letters; };

/* Not static, or the device code of omp target would take it for constant zeros. */
int similarity[LETTERS][LETTERS];

static inline int max(int a, int b) { return a > b ? a : b; }

static int align(struct sequence a, struct sequence b) {
  int score[LONGEST + 1] = {0}, gap_down[LONGEST + 1] = {0}, best = 0;
  for (int i = 0; i < a.length; i++) {
    int diagonal = 0, gap_right = 0;
    for (int j = 1; j <= b.length; j++) {
      gap_down[j] = max(gap_down[j] - EXTEND, score[j] - OPEN);
      gap_right = max(gap_right - EXTEND, score[j - 1] - OPEN);
      int here = max(max(0, diagonal + similarity[a.letters[i]][b.letters[j - 1]]), max(gap_down[j], gap_right));
      diagonal = score[j];
      best = max(best, score[j] = here);
    }
  }
  return best;
}

static void make_similarity(void) {
  for (int a = 0; a < LETTERS; a++)
    for (int b = 0; b < LETTERS; b++) similarity[a][b] = a == b ? 6 : (a + b) % 5 - 3;
}

static void make_sequences(struct sequence *sequences) {
  unsigned seed = 1;
  for (int s = 0; s < SIZE; s++) {
    sequences[s].letters = malloc(sequences[s].length = 100 + rand_r(&seed) % (LONGEST - 100));
    for (int k = 0; k < sequences[s].length; k++) sequences[s].letters[k] = rand_r(&seed) % LETTERS;
  }
}

static unsigned long checksum(const int *scores, long count) {
  unsigned long hash = 0;
  for (long i = 0; i < count; i++) hash = hash * 31 + scores[i];
  return hash;
}
