// RUN: %like_openmp %s --levels=-O2 -Wno-deprecated-declarations
// The index holds a table beside a reference to shared data, so that its stores seem to publish the task's memory.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
#include <unordered_map>
#include <vector>

struct Settings {
  int length, window;
};
struct Place {
  unsigned hash;
  int sequence, position;
};
struct Index {
  const Settings &settings;
  std::vector<Place> places;
  std::unordered_map<unsigned, std::vector<Place>> by_hash;
  std::map<int, int> sizes;

  Index(const Settings &given, int sequence) : settings(given) {
    std::deque<Place> recent;
    for (int k = 0; k < settings.length; k++) {
      recent.push_back({unsigned(k * k + sequence) % 97, sequence, k});
      if (int(recent.size()) > settings.window) places.push_back(recent.front()), recent.pop_front();
    }
    std::stable_sort(places.begin(), places.end(), before);
    for (auto &place : places) by_hash[place.hash].push_back(place);
    for (auto &each : by_hash) sizes[each.second.size()]++;
  }
  static bool before(const Place &a, const Place &b) { return a.hash < b.hash; }
};

int main() {
  std::vector<Settings> settings(12, {900, 5});
  std::vector<Place> best;
#pragma omp mapreduce for schedule(static, 1)
  for (int i = 0; i < 12; i++) {
    Index index(settings[i], i);
    std::vector<Place> own;
    std::function<void(const Place &)> keep = [&](const Place &place) { own.push_back(place); };
    for (unsigned hash = 0; hash < 9; hash++)
      if (index.by_hash.count(hash)) keep(index.by_hash[hash].back());
    own.push_back({0, i, index.sizes.begin()->second});
#pragma omp critical
    best.insert(best.end(), own.begin(), own.end());
  }
  std::sort(best.begin(), best.end(), [](auto &a, auto &b) { return a.sequence * 1000 + a.position < b.sequence * 1000 + b.position; });
  for (auto &place : best) std::cout << place.sequence << ' ' << place.position << std::endl;
}
