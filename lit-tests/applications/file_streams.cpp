// RUN: %like_openmp %s
#include <cstdio>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

int main() {
  std::vector<char> large(200000, 'x');
  std::vector<std::vector<char>> copies(20, std::vector<char>(large.size()));
  std::vector<std::string> lines(20);
  for (int i = 0; i < 19; i++) std::ofstream("in" + std::to_string(i)) << "line of number " << i << " and more\n" << i * 0.5;
  double sum = 0;
#pragma omp mapreduce for schedule(dynamic) reduction(+ : sum)
  for (int i = 0; i < 20; i++) {
    std::ifstream in("in" + std::to_string(i));
    double half = -1;
    if (std::getline(in, lines[i])) in >> half;
    std::string name = "out" + std::to_string(i);
    std::ofstream(name, std::ios::binary).write(large.data(), large.size()) << half << std::endl;
    std::fstream both(name, std::ios::in | std::ios::out | std::ios::ate);
    sum += half + both.tellg();
    both.seekg(0).read(copies[i].data(), large.size());
    sum += both.rdbuf()->in_avail();
    std::unique_ptr<FILE, decltype(&fclose)> log(fopen("log", "a"), fclose);
    fputs("done\n", log.get());
  }
  printf("%g %s %d\n", sum, lines[18].c_str(), copies[7] == large);
}
