// RUN: %like_openmp %s
// Containers, virtual calls, std::function, a member pointer, a template, and temporaries that allocate.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Shape {
  virtual ~Shape() = default;
  virtual long area() const = 0;
};
struct Square : Shape {
  long side;
  explicit Square(long s) : side(s) {}
  long area() const override { return side * side; }
};
struct Strip : Shape {
  std::vector<long> cells;
  explicit Strip(long n) : cells(n % 9 + 1, n) {}
  long area() const override { return cells.size() * cells.back(); }
};

struct Scene {
  std::vector<std::unique_ptr<Shape>> shapes;
  std::map<std::string, long> bonus{{"0", 5}, {"3", 8}};
  long (Scene::*measure)(size_t) const = &Scene::area_of;
  long area_of(size_t i) const { return shapes[i]->area(); }

  template <class T> std::vector<T> score(const std::function<T(long)> &adjust) const {
    std::vector<T> out(shapes.size());
#pragma omp mapreduce for schedule(dynamic)
    for (size_t i = 0; i < shapes.size(); i++) {
      std::vector<long> scratch{(this->*measure)(i), 40, long(i)};
      std::sort(scratch.begin(), scratch.end());
      auto found = bonus.find(std::to_string(i % 5));
      out[i] = adjust(scratch[1]) + (found == bonus.end() ? 0 : found->second);
    }
    return out;
  }
};

int main() {
  Scene scene;
  for (long i = 0; i < 3000; i++)
    if (i % 2) scene.shapes.push_back(std::make_unique<Square>(i % 50));
    else scene.shapes.push_back(std::make_unique<Strip>(i));
  long shift = 4;
  unsigned long hash = 0;
  for (long v : scene.score<long>([&](long a) { return a + shift; })) hash = hash * 31 + v;
  for (double v : scene.score<double>([](long a) { return a * 0.5; })) hash = hash * 31 + long(2 * v);
  std::printf("%lx\n", hash);
}
