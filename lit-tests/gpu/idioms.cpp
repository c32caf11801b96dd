// Everyday C++ qualifies, and a floating-point mode that a GPU lacks keeps an entry on the CPU.
// RUN: %for_gpu -O2 %s && env OMR_ENGINE=off %t/program > %t.wanted
// RUN: %on_gpu %t/program 2> %t.errors | diff - %t.wanted && grep 'floating-point mode.*OMR313' %t.errors
// RUN: %stats %t.stats '(variants == ["nvptx64"]) == (index < 3)'
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>
#include <xmmintrin.h>

struct Image { uint16_t width, height; float *pixels; };

int main() {
  std::vector<float> pixels(40000 * 3), weights{1, 2, 3};
  Image image{40000, 3, pixels.data()}, *shown = &image;
  float brightest = 0;
  long tiny = 0;
#pragma omp mapreduce for
  for (int x = 0; x < shown->width; x++)
    for (int y = 0; y < shown->height; y++) shown->pixels[y * shown->width + x] = x % 251 + y;
#pragma omp mapreduce for
  for (size_t i = 0; i < pixels.size(); i++)
    for (float weight : weights) pixels[i] += weight;
#pragma omp mapreduce for reduction(max : brightest)
  for (size_t i = 0; i < pixels.size(); i++) brightest = std::max(brightest, pixels[i]);
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#pragma omp mapreduce for reduction(+ : tiny)
  for (size_t i = 0; i < pixels.size(); i++) tiny += pixels[i] * 1e-20f * 1e-20f != 0;
  std::printf("%f %ld\n", brightest, tiny);
}
