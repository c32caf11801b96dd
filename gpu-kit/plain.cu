/* The workloads in plain CUDA: a thread for each iteration. The time includes the copies, but not the allocations. */
#include "workloads.h"

enum { BLOCK = 128 };

static __device__ long iteration() { return (long)blockIdx.x * BLOCK + threadIdx.x; }

__global__ void pi(long n, unsigned long long *hits) {
  if (iteration() < n) atomicAdd(hits, (unsigned long long)hits_in_batch(iteration()));
}

__global__ void matmul(long n, const float *a, const float *b, float *out) {
  if (iteration() < n * n) out[iteration()] = product_at(iteration() / n, iteration() % n, n, a, b);
}

__global__ void nbody(long n, const float *a, const float *b, float *out) {
  if (iteration() < n) pull_on(iteration(), n, a, b, out);
}

__global__ void add(long n, const float *a, const float *b, float *out) {
  if (iteration() < n) out[iteration()] = a[iteration()] + b[iteration()];
}

static void check(cudaError_t error) {
  if (error != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
}

static long compute(enum workload workload, long n, long length, const float *a, const float *b, float *out) {
  static float *arrays;
  static unsigned long long *counter;
  unsigned long long hits = 0;
  long bytes = length * sizeof *a, blocks = ((workload == MATMUL ? n * n : n) + BLOCK - 1) / BLOCK;
  if (!arrays) check(cudaMalloc(&arrays, 3 * bytes)), check(cudaMalloc(&counter, sizeof hits));
  if (workload == PI) {
    check(cudaMemset(counter, 0, sizeof hits));
    pi<<<blocks, BLOCK>>>(n, counter);
    check(cudaMemcpy(&hits, counter, sizeof hits, cudaMemcpyDeviceToHost));
  } else {
    check(cudaMemcpy(arrays, a, bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(arrays + length, b, bytes, cudaMemcpyHostToDevice));
    void (*kernel)(long, const float *, const float *, float *) = workload == MATMUL ? matmul : workload == NBODY ? nbody : add;
    kernel<<<blocks, BLOCK>>>(n, arrays, arrays + length, arrays + 2 * length);
    check(cudaMemcpy(out, arrays + 2 * length, bytes, cudaMemcpyDeviceToHost));
  }
  check(cudaGetLastError());
  return hits;
}
