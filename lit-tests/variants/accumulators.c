// Where fusing is allowed, a running sum still takes the quicker addition, and other sums are fused.
// RUN: rm -rf %t && omr-cc -O2 -ffp-contract=fast -c %s -o %t.o && omr inspect %t.o --extract %t
// RUN: llvm-objdump -d %t/0-*mapper.x86-64-v3.o | FileCheck %s --check-prefix=SUM --implicit-check-not=vfmadd
// RUN: llvm-objdump -d %t/1-*mapper.x86-64-v3.o | grep vfmadd
// SUM: vaddsd
double matrix[512][512], vector[512], result[512];

void multiply(void) {
#pragma omp mapreduce for
  for (int i = 0; i < 512; i++) {
    double sum = 0;
    for (int j = 0; j < 512; j++) sum += matrix[i][j] * vector[j];
    result[i] = sum;
  }
#pragma omp mapreduce for
  for (int i = 0; i < 512; i++) result[i] += 3 * vector[i];
}
