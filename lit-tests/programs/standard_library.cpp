// RUN: %like_openmp %s
// Scratch containers, strings and random distributions inside an iteration.
#include <complex>
#include <cstdio>
#include <list>
#include <map>
#include <queue>
#include <random>
#include <set>
#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

int main() {
  std::vector<std::string> words{"short", "a word so long that it lives on the heap"};
  std::vector<double> out(200);
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum) firstprivate(words)
  for (int i = 0; i < 200; i++) {
    std::mt19937_64 generator(i);
    std::set<int> sorted;
    std::list<int> list;
    std::priority_queue<int> queue;
    std::map<std::string, int> counts;
    std::unordered_set<std::string> numbers;
    for (int k = 0; k < 30; k++) {
      int x = generator() % 50;
      sorted.insert(x);
      list.push_back(x);
      queue.push(x);
      counts[words[k % 2] + std::to_string(x)]++;
      numbers.insert(std::to_string(x * 1.5));
    }
    list.sort();
    sorted.erase(sorted.begin());
    std::variant<int, double> either = 1.5;
    out[i] = std::normal_distribution<double>()(generator) + std::abs(std::exp(std::complex<double>(0.1, i))) +
             std::visit([](auto x) { return double(x); }, either);
    sum += sorted.size() + list.front() + queue.top() + counts.size() + numbers.size() + std::stoi("12");
  }
  std::printf("%ld %.9f\n", sum, out[77]);
}
