// RUN: %like_openmp %s --same-team --at-home 1
// A task moves the host's blocks into its own variables, and destroys those before the host has read them.
#include <cstdio>
#include <string>
#include <vector>

using Texts = std::vector<std::string>;
#pragma omp declare reduction(join:Texts : omp_out.insert(omp_out.end(), omp_in.begin(), omp_in.end()))

static Texts make() {
  Texts texts;
  for (int i = 0; i < 90; i++) texts.emplace_back(40 + i, 'a' + i % 26);
  return texts;
}

static void show(const Texts &texts) {
  size_t sum = 0;
  for (auto &text : texts) sum += std::hash<std::string>()(text);
  printf("%zu %zu\n", texts.size(), sum);
}

int main() {
  Texts from = make(), joined;
#pragma omp mapreduce for reduction(join : joined)
  for (int i = 0; i < 90; i++)
    if (i != 40 || !ferror(stdout)) joined.push_back(std::move(from[i]));
  show(joined);
}
