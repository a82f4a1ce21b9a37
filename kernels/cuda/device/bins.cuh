/* Counting keys in even bins.
 *
 * CUB's begin elsewhere than NumPy's. Given each key's bin in place of the key, its kernel takes
 * half as long again as it does on its own bins. */
#ifndef RK_CUDA_BINS_CUH
#define RK_CUDA_BINS_CUH

#include "kernels/cuda/device/words.cuh"

namespace rk {

constexpr rk_u32 BIN_THREADS = 1024, BIN_BLOCKS = 2, MOST_SHARED_BINS = 8192;

template <class Number>
__global__ __launch_bounds__(BIN_THREADS,
                             BIN_BLOCKS) void count_even_bins(const Number *keys, rk_u32 length,
                                                              rk_even_bins bins, rk_u64 *counts) {
    constexpr rk_u32 BATCH = 32 / sizeof(Number), TILE = BATCH * BIN_THREADS;
    __shared__ rk_u32 slots[1 + MOST_SHARED_BINS]; /* the first is for the keys outside */
    for (rk_u32 slot = threadIdx.x; slot <= bins.count; slot += BIN_THREADS)
        slots[slot] = 0;
    __syncthreads();
    auto count = [&](Number key) { atomicAdd(&slots[1 + rk_even_bin(bins, (double)key)], 1); };
    rk_u32 first = blockIdx.x * TILE;
    for (; first + TILE <= length; first += gridDim.x * TILE) {
        Number batch[BATCH];
        each_of<BATCH>(BATCH,
                       [&](rk_u32 i) { batch[i] = (keys + first + threadIdx.x)[i * BIN_THREADS]; });
        each_of<BATCH>(BATCH, [&](rk_u32 i) { count(batch[i]); });
    }
    for (rk_u32 at = first + threadIdx.x; at < length; at += BIN_THREADS)
        count(keys[at]);
    __syncthreads();
    for (rk_u32 bin = threadIdx.x; bin < bins.count; bin += BIN_THREADS)
        if (slots[1 + bin])
            atomicAdd(counts + bin, (rk_u64)slots[1 + bin]);
}

} // namespace rk
#endif
