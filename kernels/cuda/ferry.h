/* A kernel that moves a small job's arrays between pinned host memory and the GPU.
 *
 * A copy engine knows no priorities, so a small copy there would wait for a large job's. A kernel
 * runs at its stream's priority, and one launch takes all of a job's arrays. */
#ifndef RK_CUDA_FERRY_H
#define RK_CUDA_FERRY_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { RK_MOST_CRATES = 48 };

typedef struct rk_crate {
    char *device; /* aligned to 16 bytes */
    char *host;   /* on the way to the GPU, NULL stands for zeros */
    uint32_t bytes;
} rk_crate;

typedef struct rk_ferry {
    bool to_host;
    uint32_t count; /* there is at least one crate, and none is empty */
    rk_crate crates[RK_MOST_CRATES];
} rk_ferry;

cudaError_t rk_cuda_ferry(const rk_ferry *ferry, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
