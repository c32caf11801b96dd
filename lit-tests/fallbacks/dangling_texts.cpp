// RUN: %like_openmp %s --falls-back OMR304
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <typeinfo>

struct Base {
  virtual ~Base() {}
} plain, *object = &plain;
struct Derived : Base {};
const char *errors[10];
alignas(65536) char blocks[2 * 65536];

int main() {
#pragma omp mapreduce for
  for (int i = 0; i < 10; i++) try {
      (void)dynamic_cast<Derived &>(*object);
    } catch (std::exception &error) {
      errors[i] = error.what();
    }

  // The pointer straddles two of the blocks in which memory travels.
  char *text;
#pragma omp mapreduce for private(text)
  for (int i = 0; i < 10; i++)
    if (i == 7 && asprintf(&text, "%s", "copied") > 0) memcpy(blocks + 65533, &text, sizeof text);
  memcpy(&text, blocks + 65533, sizeof text);
  printf("%s %s\n", errors[7], text);
}
