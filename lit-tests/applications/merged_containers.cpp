// RUN: %like_openmp %s
// RUN: %like_openmp %s --levels=-O2 -std=c++20 -DWATCHED
// RUN: %like_openmp %s --levels="-O0 -g,-O2" -DWATCHED
// Blocks under each kind of lock change containers and streams, and take over their task's objects.
#include <fstream>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <omp.h>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

struct Hit {
  int id;
  std::string text;
  std::vector<long> path;
};
std::vector<long> inputs(300, 3), outputs(300);

// A pointer that the compiler cannot tell from the containers' own makes the host check each replay.
static long value_of(int i) {
#ifdef WATCHED
  return outputs[i] = i * 37 % 101 * inputs[i];
#else
  return i * 37 % 101 * 3;
#endif
}

static void add(std::mutex &lock, std::set<long> &to, long value) {
  std::lock_guard<std::mutex> held(lock);
  if (!to.insert(value).second) to.erase(value);
}

int main() {
  std::map<std::string, long> counts{{"a class with a long name, 3", 1}};
  std::unordered_map<long, int> times;
  std::set<long> odd;
  std::list<long> all;
  std::mutex lock;
  omp_lock_t other_lock;
  omp_init_lock(&other_lock);
  std::string text(20, '-');
  text.reserve(60);
  const char *reserved = text.data();
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < 300; i++) {
    long value = value_of(i);
    std::string key = (i % 2 ? "a class with a long name, " : "") + std::to_string(value % 7);
#pragma omp critical
    counts[key] += value, times[value]++;
    add(lock, odd, value);
    omp_set_lock(&other_lock);
    all.push_back(value);
    if (i < 9) text += "xy";
    omp_unset_lock(&other_lock);
  }
  for (auto &[name, count] : counts) std::cout << name << ' ' << count << '\n';
  std::cout << times.size() << ' ' << odd.size() << ' ' << *odd.rbegin() << ' ' << all.back() << text << (reserved == text.data());

  std::vector<Hit> hits;
  std::vector<std::unique_ptr<long>> boxes;
  std::string longest;
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < 300; i++) {
    long value = value_of(i);
    Hit hit{i, std::string(value % 40, 'h'), {value, i}};
    if (value % 4) {
      std::lock_guard<std::mutex> held(lock);
      hits.push_back(std::move(hit));
    }
    std::string name(value % 50, 'a' + i % 26);
    auto box = std::make_unique<long>(value);
#pragma omp critical
    {
      if (name.size() > longest.size()) longest = std::move(name);
      boxes.push_back(std::move(box));
    }
  }
  for (auto &hit : hits) std::cout << hit.id << hit.text << hit.path[0] << '\n';
  std::cout << longest << *boxes[77] << '\n';

  std::map<std::string, long> words;
#pragma omp mapreduce
  {
    std::map<std::string, long> own;
#pragma omp for nowait
    for (int i = 0; i < 300; i++) own[std::string(value_of(i) % 30, 'w')]++;
#pragma omp critical
    for (auto &[word, count] : own) words[word] += count;
  }
  for (auto &[word, count] : words) std::cout << word << count << '\n';

  std::ofstream table("table"), closed;
  std::ostream &screen = std::cout;
#pragma omp mapreduce for schedule(dynamic)
  for (int i = 0; i < 300; i++) {
    long value = value_of(i);
#pragma omp critical
    table << i << ' ' << value / 7.0 << std::endl, screen << value << ' ', closed << i;
  }
  std::cout << table.good() << closed.bad() << '\n';
}
