/* OpenMR without the wrapper: put OMR_MAPREDUCE among the clauses of a `parallel` directive.
 *
 *     #pragma omp parallel for OMR_MAPREDUCE reduction(+:sum)
 *
 * The tag occupies the num_threads clause, so write OMR_MAPREDUCE_THREADS(n) to set both.
 * Under other compilers the tag expands to nothing. */
#ifndef OMR_H
#define OMR_H

#if defined(__clang__) && defined(_OPENMP)
#define OMR_MAPREDUCE_THREADS(n) num_threads(__builtin_annotation((int)(n), "omr.mapreduce"))
#define OMR_MAPREDUCE OMR_MAPREDUCE_THREADS(0)
#else
#define OMR_MAPREDUCE_THREADS(n) num_threads(n)
#define OMR_MAPREDUCE
#endif

#endif
