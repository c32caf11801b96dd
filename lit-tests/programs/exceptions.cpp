// RUN: %like_openmp %s
// Exceptions caught within an iteration, dynamic_cast and typeid.
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <typeinfo>
#include <vector>

struct Animal { virtual ~Animal() = default; };
struct Swimmer { virtual ~Swimmer() = default; int depth = 7; };
struct Duck : Animal, Swimmer {};
struct Cat : Animal {};
struct Odd : std::runtime_error {
  explicit Odd(int i) : std::runtime_error("odd number " + std::to_string(i)) {}
};

static int half(int i) {
  if (i % 2) throw Odd(i);
  if (i % 10 == 0) throw i;
  return i / 2;
}

int main() {
  std::vector<std::shared_ptr<Animal>> animals;
  for (int i = 0; i < 300; i++) animals.push_back(i % 3 ? std::shared_ptr<Animal>(new Duck) : std::make_shared<Cat>());
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 300; i++) {
    try {
      sum += half(i);
      sum += animals.at(i * 2) != nullptr;
    } catch (const std::out_of_range &) {
      sum += 100000;
    } catch (const std::exception &error) {
      sum += std::string(error.what()).size();
    } catch (int value) {
      sum -= value;
    }
    Animal &animal = *animals[i];
    if (auto *swimmer = dynamic_cast<Swimmer *>(&animal)) sum += swimmer->depth;
    sum += 1000 * (typeid(animal) == typeid(Cat));
  }
  // A `critical` block may report a copy of the text.
#pragma omp mapreduce for
  for (int i = 0; i < 20; i++) try {
      (void)animals.at(i * 20);
    } catch (const std::exception &error) {
      char text[128];
      std::snprintf(text, sizeof text, "%s", error.what());
#pragma omp critical
      std::printf("%ld: %s\n", ++sum, text);
    }
  std::printf("%ld\n", sum);
}
