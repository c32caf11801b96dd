// RUN: %like_openmp %s
// What a `critical` block links into shared data comes with all that it points to, and keeps its alignment.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

struct Node { long value, *data, *own; Node *next; };

static long *numbers(long first, size_t alignment) {
  long *data = (long *)aligned_alloc(alignment, alignment);
  data[1] = first;
  return data;
}

int main() {
  Node *spliced = nullptr, *wrapped = nullptr;
#pragma omp mapreduce
  {
    Node *head = nullptr, *tail = nullptr;
#pragma omp for
    for (long i = 0; i < 3000; i++) {
      head = new Node{i, numbers(i, 16), nullptr, head};
      head->own = &head->value;
      if (!tail) tail = head;
    }
#pragma omp critical
    if (tail) tail->next = spliced, spliced = head;
  }
#pragma omp mapreduce for
  for (long i = 0; i < 200; i++) {
    long *data = numbers(i, 4096);
#pragma omp critical
    wrapped = new Node{i, data, nullptr, wrapped};
  }
  long sum = 0, misaligned = 0;
  for (Node *node = spliced; node; node = node->next) sum += node->data[1] + *node->own;
  for (Node *node = wrapped; node; node = node->next) sum += node->data[1], misaligned += (uintptr_t)node->data % 4096;
  printf("%ld %ld\n", sum, misaligned);
}
