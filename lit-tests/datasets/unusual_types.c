// A number that NumPy lacks is not taken for another of its size.
// RUN: rm -rf %t.store; export OMR_STORE=%t.store; head -c 64 /dev/zero > %t.in
// RUN: omr data put v %t.in --type float16 && omr-cc -DTYPE=_Float16 %s -o %t && %t
// RUN: omr-cc -DTYPE=__bf16 %s -o %t && not %t 2>&1 | grep 'it holds float16'
// RUN: omr data put v %t.in --type float128 && omr-cc '-DTYPE=long double' %s -o %t && %t
// RUN: omr-cc -DTYPE=__float128 %s -o %t && not %t 2>&1 | grep 'it holds float128'
// RUN: omr data put v %t.in --type complex64 && omr-cc '-DTYPE=float _Complex' %s -o %t && %t
// RUN: omr-cc '-DTYPE=int _Complex' %s -o %t && not %t 2>&1 | grep 'it holds complex64'
// It is stored, read again and exported as plain records.
// RUN: omr-cc -DTYPE=__bf16 -DMODE=create %s -o %t && %t && omr-cc -DTYPE=__bf16 %s -o %t && %t
// RUN: omr data get v %t.npy && grep -aq '|V2' %t.npy
// RUN: not omr-cc -DTYPE=int --target=aarch64-linux-gnu -c %s -o %t.o 2>&1 | grep 'a dataset has no fallback'
#ifdef MODE
#pragma omp mapreduce data create
TYPE v[64 / sizeof(TYPE)];
#else
#pragma omp mapreduce data
TYPE v[64 / sizeof(TYPE)];
#endif

int main(void) { return ((volatile char *)v)[0]; }
