// The one loss, and classes that have nothing to do with it but whose virtual methods have the same machine signature.
// UNRELATED_CLASSES is a list such as UNRELATED(1) UNRELATED(2).
#include "loss.h"

struct Half : Loss {
  void apply(const double *x, double *y) const override { *y = *x / 2; }
};

Loss *make_loss() { return new Half; }

struct Other {
  virtual void visit(Other *other, std::string *text) = 0;
};

#define UNRELATED(number)                                       \
  struct Other##number : Other {                                \
    struct Row {                                                \
      std::string text;                                         \
      Other *other;                                             \
    };                                                          \
    std::vector<Row> rows;                                      \
    void visit(Other *other, std::string *text) override {      \
      rows.push_back({*text + #number, other});                 \
      for (auto &row : rows) row.other->visit(this, &row.text); \
    }                                                           \
  };                                                            \
  Other *make_other##number() { return new Other##number; }

UNRELATED_CLASSES
