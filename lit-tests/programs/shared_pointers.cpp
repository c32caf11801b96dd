// RUN: %like_openmp %s
// Copies of a shared_ptr come and go in each iteration, and leave the count as it was.
#include <cstdio>
#include <memory>
#include <vector>

struct Material { virtual ~Material() = default; virtual long shade(long x) const { return x; } };
struct Metal : Material { long shade(long x) const override { return 3 * x; } };
struct Hit { std::shared_ptr<Material> material; };

int main() {
  std::vector<std::shared_ptr<Material>> all{std::make_shared<Material>(), std::make_shared<Metal>()};
  long sum = 0;
#pragma omp mapreduce for reduction(+:sum)
  for (int i = 0; i < 20000; i++) {
    Hit hit{all[i % 2]}, own{std::make_shared<Metal>()};
    if (i % 7 == 0) hit = own;
    sum += hit.material->shade(i);
  }
  std::printf("%ld %ld %ld\n", sum, all[0].use_count(), all[1].use_count());
}
