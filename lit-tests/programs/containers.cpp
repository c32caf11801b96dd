// RUN: %like_openmp %s
// Results gathered in containers, iterator loops, and printing through iostreams.
#include <iomanip>
#include <iostream>
#include <numeric>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

int main() {
  std::vector<int> data(4000), all, each;
  std::iota(data.begin(), data.end(), 3);
  std::unordered_map<int, double> table{{3, 1.5}, {70, 2.5}};
  double total = 0;

#pragma omp mapreduce for reduction(+:total)
  for (auto it = data.begin(); it < data.end(); ++it) total += table.count(*it) ? table.at(*it) : 0;
#pragma omp mapreduce for
  for (int &value : data) value *= 2;

#pragma omp mapreduce
  {
    std::vector<int> mine;
#pragma omp for nowait
    for (size_t i = 0; i < data.size(); i++)
      if (data[i] % 300 == 0) mine.push_back(data[i]);
#pragma omp critical
    all.insert(all.end(), mine.begin(), mine.end());
  }
#pragma omp mapreduce for
  for (int i = 0; i < 1000; i++)
    if (i % 77 == 0) {
#pragma omp critical
      each.push_back(i);
    }

  std::cout << std::setprecision(4);
#pragma omp mapreduce for
  for (int i = 0; i < 20; i++) {
    std::ostringstream label;
    label << "row " << std::setw(3) << i << ' ' << std::string(i + 10, 'x');
#pragma omp critical
    std::cout << label.str() << ' ' << i / 7.0 << ' ' << std::setfill('0') << std::setw(4) << i << std::endl;
  }
  for (int value : all) std::cout << value << ' ';
  std::cout << std::setw(5) << each.size() << ' ' << each.back() << ' ' << total << '\n';
}
