/* The kernels for a layout of records: their source, NVRTC, and the cache of what it has made. */
#ifndef RK_CUDA_COMPILER_H
#define RK_CUDA_COMPILER_H

#include "kernels/record_key.h"

#include <cuda_runtime_api.h>

/* compiler.c. Any thread. The caller frees what they return; NULL comes with the error set. */

/* Nothing but numbers goes in. The records move in units of `unit_bytes`. */
char *rk_record_source(const rk_record_plan *plan, uint32_t unit_bytes, rankd_error *error);
/* Needs no GPU. `architecture` is 90 for sm_90. */
void *rk_record_compile(const char *source, int architecture, rankd_error *error);

/* record_cache.c */

typedef struct rk_record_kernels {
    cudaKernel_t pack, deliver;
} rk_record_kernels;

/* For the current GPU, or NULL with the error set. It may take a second. Give them back once the
 * GPU has run them. */
const rk_record_kernels *rk_record_kernels_take(const rk_record_plan *plan, uint32_t unit_bytes,
                                                rankd_error *error);
void rk_record_kernels_return(const rk_record_kernels *kernels);

#endif
