// RUN: %like_openmp %s -I/usr/include/eigen3 --levels=-O1 --same-team --at-home 1
// Eigen probes the CPU once, asks about its team, and leaves matrices that the host frees.
#include <Eigen/Core>
#include <cstdio>
#include <vector>
int main() {
  std::vector<Eigen::MatrixXd> products(24);
  std::vector<double> roots(24);
#pragma omp mapreduce for
  for (int i = 0; i < 24; i++) {
    Eigen::MatrixXd a(60, 60);
    for (int r = 0; r < 60; r++) for (int c = 0; c < 60; c++) a(r, c) = (r * 7 + c * i) % 11 + (r == c) * 50;
    products[i] = a * a.transpose();
    roots[i] = products[i].trace();
  }
  for (int i = 0; i < 24; i++) printf("%.10g %.10g\n", products[i].sum(), roots[i]);
}
