/* Reads one word in each page of SIZE words, so all of its time goes into feeding it. The warm-up has its own input. */
#include "elements.h"
#include "timing.h"

enum { PAGE = 512, WARM_WORDS = 64 * PAGE };

static uint64_t touch(const uint64_t *words, long count) {
  uint64_t sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (long i = 0; i < count; i += PAGE) sum += words[i];
  return sum;
}

int main(void) {
  uint64_t *words = new_words(SIZE, FIRST), sum = 0;
  TIME(touch(new_words(WARM_WORDS, SECOND), WARM_WORDS), sum += touch(words, SIZE), sum);
}
