/* Counts the primes below a limit. The only change from OpenMP is `mapreduce` for `parallel`. */
#include <stdio.h>

static int is_prime(long n) {
  for (long divisor = 2; divisor * divisor <= n; divisor++)
    if (n % divisor == 0) return 0;
  return n > 1;
}

int main(void) {
  long limit = 5000000, count = 0;
#pragma omp mapreduce for schedule(dynamic) reduction(+:count)
  for (long n = 0; n < limit; n++) count += is_prime(n);
  printf("%ld primes below %ld\n", count, limit);
}
