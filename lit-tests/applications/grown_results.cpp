// RUN: %like_openmp %s
// Tasks allocate their results, grow and free the host's blocks, and the host grows and frees theirs.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

int main() {
  std::vector<std::vector<long>> rows(60, std::vector<long>(2, 7));
  std::vector<std::map<int, std::string>> trees(60);
  std::vector<std::unique_ptr<long>> boxes(60);
  std::vector<char *> texts(60);
  for (int round = 0; round < 2; round++) {
#pragma omp mapreduce for
    for (int i = 0; i < 60; i++) {
      for (int k = 0; k < i * 70 + round; k++) rows[i].push_back(k);
      for (int k = 0; k < i; k++) trees[i][k * 7 % 11] += "the piece " + std::to_string(k);
      boxes[i] = std::make_unique<long>(i + round);
      texts[i] = (char *)realloc(texts[i], 20 + 40 * round);
      strcpy(texts[i] + 5 * round, "a text");
    }
    for (auto &row : rows) row.resize(3 * row.size(), 1);
  }
  unsigned long sum = 0;
  for (int i = 0; i < 60; i++) {
    for (long x : rows[i]) sum += x;
    for (auto &[key, text] : trees[i]) sum = sum * 31 + key + std::hash<std::string>()(text);
    sum += *boxes[i] + strlen(texts[i]), free(texts[i]);
  }
  printf("%lu\n", sum);
}
