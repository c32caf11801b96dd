// Math goes through libdevice, also from the program's own functions in another file.
// RUN: %for_gpu -O2 -DCALLEE -c %s && mv %t/program %t.o
// RUN: %for_gpu -O2 %s %t.o && env OMR_ENGINE=off %t/program > %t.wanted
// RUN: cat %t/*.kernels.ll | grep -o 'declare.*__nv_[a-z0-9]*' | sort -t@ -k2 | FileCheck %s
// RUN: not grep extern %t/*.ptx
// RUN: %on_gpu env OMR_VARIANT=nvptx64 %t/program | diff - %t.wanted
// RUN: %for_gpu -O3 -ffast-math -DCALLEE -c %s && mv %t/program %t.o
// RUN: %for_gpu -O3 -ffast-math %s %t.o
// RUN: %on_gpu env OMR_VARIANT=nvptx64 %t/program | diff - %t.wanted
// CHECK: __nv_atan2
// CHECK: __nv_erf
// CHECK: __nv_expf
// CHECK: __nv_fmod
// CHECK: __nv_sin

// Without libdevice the build goes on, and says what is missing.
// RUN: env OMR_CC_LIBDEVICE=%t/absent omr-c++ -O2 -fomr-targets=x86-64,nvptx64 %s %t.o -o %t/program 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: warning: {{.*}}the region gets no nvptx64 variant: `{{.*}}` needs NVIDIA's libdevice, and "{{.*}}absent" cannot be read{{.*}} [OMR211]
// RUN: %on_gpu %t/program | diff - %t.wanted

// NVIDIA's wheel is found.
// RUN: mkdir -p %t/site/nvidia && ln -s %cuda %t/site/nvidia/cuda_nvcc
// RUN: env PYTHONPATH=%t/site omr-c++ -O2 -Werror -fomr-targets=nvptx64 %s %t.o -o %t/program && omr inspect %t/program | grep nvptx64
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

double wave(double x);

#ifdef CALLEE
double wave(double x) { return std::sin(x) * std::erf(x) + std::fmod(x, 0.3); }
#else
struct Field {
  std::vector<double> x, y;
  float decay = 0.001f;

  double update() {
    double total = 0;
#pragma omp mapreduce for reduction(+ : total)
    for (size_t i = 0; i < x.size(); i++) {
      y.at(i) = wave(x[i]) + std::exp(-decay * i) + std::sqrt(x[i]) + std::atan2(std::max(x[i], y[i]), 2.0);
      total += std::pow(y[i], 1.5) + std::lround(x[i]);
    }
    return total;
  }
};

int main() {
  Field field{std::vector<double>(9000), std::vector<double>(9000, 4.5)};
  for (int i = 0; i < 9000; i++) field.x[i] = i * 0.001;
  double total = field.update();
  std::printf("%.2f %.5f\n", total, field.y[8000]);
}
#endif
