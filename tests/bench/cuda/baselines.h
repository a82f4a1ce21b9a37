/* What the kernels are measured against: reading the input once, and bare CUB. */
#ifndef RK_BENCH_BASELINES_H
#define RK_BENCH_BASELINES_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the aligned 16-byte vectors that lie within the bytes. */
cudaError_t read_once(const void *data, size_t bytes, cudaStream_t stream);

/* With `scratch` NULL, only sets `scratch_bytes`. */
cudaError_t bare_cub_sort(void *scratch, size_t *scratch_bytes, const uint32_t *keys,
                          uint32_t *out_keys, uint64_t count, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
