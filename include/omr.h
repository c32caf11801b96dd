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

/* Datasets whose sizes are known only at run time. A fault stops the program with a message.
 *
 *     size_t n = omr_data_length("x", 0);
 *     double *x = omr_data(double, "x", OMR_ROWS, n);
 *     double *y = omr_data(double, "y", OMR_ROWS | OMR_CREATE, n);
 */
#ifdef __clang__
#include <stddef.h>

#define OMR_WHOLE 0
#define OMR_ROWS 1
#define OMR_BLOCKS 2
#define OMR_CREATE 4

/* Each gives a pointer to the first element, which lasts as long as the program. */
#define omr_data(type, name, flags, length) OMR_DATA_(type, name, flags, 1, length, 0, 0)
#define omr_data2(type, name, flags, rows, columns) OMR_DATA_(type, name, flags, 2, rows, columns, 0)
#define omr_data3(type, name, flags, planes, rows, columns) OMR_DATA_(type, name, flags, 3, planes, rows, columns)

#ifdef __cplusplus
extern "C" {
#endif

/* Of the stored dataset, along a dimension that counts from 0. Beyond the last it is 0. */
size_t omr_data_length(const char *name, int dimension);

/* Commits what the host has written, as each region and the program's end do. */
void omr_data_sync(void);

void *omr_data_map(const char *name, int flags, int kind, size_t element_bytes, int rank, size_t, size_t, size_t);

#ifdef __cplusplus
}
#endif

#define OMR_DATA_(type, name, flags, rank, first, second, third) \
    ((type *)omr_data_map(name, flags, OMR_KIND_(*(type *)0), sizeof(type), rank, first, second, third))

/* NumPy's letter for a value's type, or `x` for a number that NumPy lacks. The wrapper writes the same for declared datasets. */
#define OMR_KIND_(value) \
    (__extension__ _Generic(value, \
        signed char: 'i', short: 'i', int: 'i', long: 'i', long long: 'i', unsigned char: 'u', unsigned short: 'u', \
        unsigned: 'u', unsigned long: 'u', unsigned long long: 'u', _Float16: 'f', __fp16: 'f', float: 'f', double: 'f', \
        long double: 'f', float _Complex: 'c', double _Complex: 'c', long double _Complex: 'c', \
        default: __builtin_classify_type(value) == 8 || __builtin_classify_type(value) == 9 ? 'x' : 'V'))
#endif

#endif
