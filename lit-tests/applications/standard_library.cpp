// RUN: %like_openmp %s -std=c++20 --levels=-O2
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <regex>

int main() {
  double out[40];
  std::atomic<double> total{0}, debt{0};
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    char text[40];
    double back;
    std::from_chars(text, std::to_chars(text, text + 40, i / 7.0).ptr, back);
    out[i] = back + std::cyl_bessel_j(1, i) + std::riemann_zeta(i + 2);
    total.fetch_add(i), debt -= i / 2.0;
  }
  std::regex pattern("a+(b*)c");
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    std::string word = std::string(i % 3, 'a') + std::string(i % 5, 'b') + "c";
    std::smatch match;
    out[i] += std::regex_match(word, match, pattern) ? match[1].length() : -1;
  }
  for (double each : out) printf("%a\n", each);
  printf("%g %g\n", total.load(), debt.load());
}
