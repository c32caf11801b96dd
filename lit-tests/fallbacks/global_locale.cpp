// RUN: %like_openmp %s --falls-back OMR305 --levels=-O2
// A worker's string streams would not group the digits.
#include <cstdio>
#include <locale>
#include <sstream>

struct Grouped : std::numpunct<char> {
  std::string do_grouping() const override { return "\3"; }
};

int main() {
  std::locale::global(std::locale(std::locale::classic(), new Grouped));
  long length = 0;
#pragma omp mapreduce for reduction(+:length)
  for (int i = 0; i < 100; i++) {
    std::ostringstream text;
    text << 1000000 + i;
    length += text.str().size();
  }
  std::printf("%ld\n", length);
}
