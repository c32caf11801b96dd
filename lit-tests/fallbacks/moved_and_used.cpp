// RUN: %like_openmp %s --levels=-O2 --falls-back OMR206
// The task looks at what a block has changed, after the variable's last use or in another's destructor.
#include <cstdio>
#include <memory>
#include <vector>

struct Node {
  long id = -1;
};
struct Tally {
  long &count;
  std::vector<int> &values;
  ~Tally() { count += values.size(); }
};

int main() {
  std::vector<std::unique_ptr<Node>> nodes;
  std::vector<std::vector<int>> all;
  long sum = 0, count = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < 200; i++) {
    Node *raw;
    {
      auto node = std::make_unique<Node>();
      raw = node.get();
#pragma omp critical
      node->id = nodes.size(), nodes.push_back(std::move(node));
    }
    sum += raw->id;
  }
#pragma omp mapreduce for reduction(+ : count)
  for (int i = 0; i < 200; i++) {
    std::vector<int> values(3);
    Tally tally{count, values};
#pragma omp critical
    values.push_back(1), all.push_back(values);
  }
  printf("%ld %ld\n", sum, count);
}
