/* Measuring one shape on one kind of data: check the answer, then time it and its baselines. */
#ifndef RK_BENCH_MEASURE_H
#define RK_BENCH_MEASURE_H

#include "tests/oracle/keygen.h"

#include <rankd_kernels.h>

typedef struct bench_shape {
    rankd_dtype dtype;
    uint32_t rows;
    uint64_t length;
    uint64_t k;                      /* top-k and sampling */
    bool indices;                    /* sort: the permutation as well as the keys */
    float temperature, top_p, min_p; /* sampling; a top_p of 0 is off */
    uint32_t top_n;
} bench_shape;

/* Distinct rows in host memory. The inputs on the GPU repeat them, so that the oracle need judge
 * only these, and every other row must match its twin. */
typedef struct row_pool {
    const char *name;
    void *keys;
    uint64_t rows;
} row_pool;

/* The caller frees `keys`. */
row_pool generate_rows(const bench_shape *shape, keygen_kind kind);

void measure_topk(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool);
void measure_sample(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool);
void measure_sort(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool);

#endif
