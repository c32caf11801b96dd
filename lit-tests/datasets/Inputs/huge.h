#pragma omp mapreduce data create
extern long huge[1L << 37:nodes];

void mark(long i);
