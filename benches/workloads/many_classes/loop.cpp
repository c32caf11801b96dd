// The region makes one virtual call, whose target only the link step can find.
#include "loss.h"

int main() {
  Loss *loss = make_loss();
  std::vector<double> x(100, 1), y(100);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) loss->apply(&x[i], &y[i]);
  return y != std::vector<double>(100, 0.5);
}
