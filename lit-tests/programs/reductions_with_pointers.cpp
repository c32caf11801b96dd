// RUN: %like_openmp %s
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

struct InUnion {
  union {
    long none;
    long *bins;
  };
  InUnion() : bins((long *)calloc(16, sizeof(long))) {}
  ~InUnion() { free(bins); }
  void join(InUnion &other) {
    for (int bin = 0; bin < 16; bin++) bins[bin] += other.bins[bin];
  }
};

struct Node {
  Node *next;
  long value;
};

// Joining writes to the program's nodes.
struct List {
  Node *head = nullptr, *tail = nullptr;
  void join(const List &other) {
    if (!other.head) return;
    (head ? tail->next : head) = other.head;
    tail = other.tail;
  }
};

// With this size, one allocation's end lies just before the next.
struct Range {
  long *end, *begin;
  Range() : begin((long *)calloc(125, sizeof(long))) { end = begin + 125; }
  ~Range() { free(begin); }
  void join(Range &other) {
    for (long *from = other.begin, *to = begin; from != other.end;) *to++ += *from++;
  }
};

struct Ranges {
  Range first, second;
  void join(Ranges &other) { first.join(other.first), second.join(other.second); }
};

// A nested loop allocates the rows.
struct Rows {
  long *row[64] = {};
  ~Rows() {
    for (long *each : row) free(each);
  }
  void add(int index, long value) { *(row[index] ? row[index] : row[index] = (long *)calloc(1, sizeof(long))) += value; }
  void join(Rows &other) {
    for (int index = 0; index < 64; index++)
      if (other.row[index]) add(index, *other.row[index]);
  }
};

#pragma omp declare reduction(join : InUnion, List, Ranges, Rows : omp_out.join(omp_in))

int main() {
  InUnion counts;
#pragma omp mapreduce for reduction(join : counts)
  for (int i = 0; i < 1000; i++) counts.bins[i % 16]++;

  static Node nodes[1000];
  for (int i = 0; i < 1000; i++) nodes[i] = {&nodes[(i + 1) % 1000], i};
  List list;
#pragma omp mapreduce for reduction(join : list)
  for (int i = 0; i < 1000; i += 3) {
    nodes[i].next = nullptr;
    list.join({&nodes[i], &nodes[i]});
  }
  long listed = 0;
  for (Node *node = list.head; node && listed < 1000000; node = node->next) listed += node->value;

  Ranges ranges;
#pragma omp mapreduce for reduction(join : ranges)
  for (int i = 0; i < 1000; i++) ranges.first.begin[i % 125]++, ranges.second.begin[i % 125] += i;

  Rows rows;
#pragma omp mapreduce for reduction(join : rows)
  for (int i = 0; i < 2; i++) {
#pragma omp parallel for
    for (int index = 0; index < 64; index++) usleep(300), rows.add(index, index + i);
  }
  printf("%ld %ld %ld %ld\n", counts.bins[3], listed, ranges.second.begin[124], *rows.row[63]);
}
