// A quota of one core gives one worker of one slot. The cgroup's files are imitated, for both versions.
// REQUIRES: root, two-cpus
// RUN: omr-cc -O2 %s -o %t
// RUN: %on_workers unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && \
// RUN:   for group in $(cut -d: -f3- /proc/self/cgroup); do mkdir -p .$group cpu$group && touch .$group/cgroup.controllers; done && \
// RUN:   echo 100000 100000 > cpu.max && echo 100000 | tee cpu/cpu.cfs_quota_us > cpu/cpu.cfs_period_us && touch cgroup.controllers && %t'
// RUN: %stats %t.stats 'engine == "processes" and slots == 1'
int main(void) {
  long sum = 0;
#pragma omp mapreduce for reduction(+ : sum)
  for (int i = 0; i < 1000; i++) sum += i;
  return sum != 499500;
}
