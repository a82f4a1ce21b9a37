/* A kernel that moves a small job's arrays between pinned host memory and the GPU. */
#include "kernels/cuda/ferry.h"
#include "proto/base/size.h"

#include <cuda_runtime.h>
#include <string.h>

/* Together they have 512 KiB in flight, which is several times what PCIe needs. */
constexpr unsigned THREADS = 256, MOST_BLOCKS = 128;

/* `device` need not be aligned, since narrow accesses cost little there. */
template <class Word>
static __device__ void carry(char *device, Word *host, bool to_host) {
    const bool is_aligned = (uintptr_t)device % sizeof(Word) == 0;
    Word word = {};
    if (to_host) {
        if (is_aligned)
            word = *(const Word *)device;
        else
            memcpy(&word, device, sizeof word);
        *host = word;
        return;
    }
    if (host)
        word = *host;
    if (is_aligned)
        *(Word *)device = word;
    else
        memcpy(device, &word, sizeof word);
}

/* Each row of the grid moves one crate: in vectors that are aligned on the host, and the bytes
 * before and after those one by one. */
static __global__ void __launch_bounds__(THREADS) cross(const __grid_constant__ rk_ferry ferry) {
    const rk_crate crate = ferry.crates[blockIdx.y];
    const uint32_t thread = blockIdx.x * THREADS + threadIdx.x, step = sizeof(uint4);
    const uint32_t head = min(crate.bytes, (uint32_t)(-(uintptr_t)crate.host % step));
    const uint32_t body = (crate.bytes - head) / step * step;
    auto on_host = [&](uint32_t at) { return crate.host ? crate.host + at : nullptr; };
    for (uint32_t at = head + thread * step; at < head + body; at += gridDim.x * THREADS * step)
        carry(crate.device + at, (uint4 *)on_host(at), ferry.to_host);
    /* The last threads take these, since they are the likeliest to have had no vector. */
    const uint32_t loose = gridDim.x * THREADS - 1 - thread;
    if (loose < crate.bytes - body) {
        const uint32_t at = loose < head ? loose : body + loose;
        carry(crate.device + at, on_host(at), ferry.to_host);
    }
}

cudaError_t rk_cuda_ferry(const rk_ferry *ferry, cudaStream_t stream) {
    uint64_t most_bytes = 0;
    for (uint32_t i = 0; i < ferry->count; i++)
        most_bytes = rk_max(most_bytes, ferry->crates[i].bytes);
    const uint64_t blocks = rk_min(rk_ceil_div(most_bytes, THREADS * sizeof(uint4)), MOST_BLOCKS);
    cudaLaunchConfig_t config = {{(unsigned)blocks, ferry->count}, THREADS, 0, stream};
    return cudaLaunchKernelEx(&config, cross, *ferry);
}
