#include <string>
#include <vector>

struct Loss {
  virtual void apply(const double *x, double *y) const = 0;
};

Loss *make_loss();
