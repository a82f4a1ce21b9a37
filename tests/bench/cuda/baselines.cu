/* What the kernels are measured against: reading the input once, and bare CUB. */
#include "tests/bench/cuda/baselines.h"

#include <cub/device/device_radix_sort.cuh>

constexpr size_t THREADS = 256, LOADS = 4;

__device__ unsigned sink;

static __global__ void read_vectors(const uint4 *vectors, size_t count) {
    unsigned folded = 0;
#pragma unroll
    for (size_t load = 0; load < LOADS; load++) {
        size_t i = (blockIdx.x * LOADS + load) * THREADS + threadIdx.x;
        uint4 vector = i < count ? vectors[i] : uint4{};
        folded += vector.x ^ (vector.y + vector.z) ^ vector.w;
    }
    if (folded == 0x9e3779b9) /* all but never, yet it keeps the loads */
        sink = folded;
}

cudaError_t read_once(const void *data, size_t bytes, cudaStream_t stream) {
    size_t skipped = -(uintptr_t)data % sizeof(uint4), count = (bytes - skipped) / sizeof(uint4);
    unsigned blocks = (count + THREADS * LOADS - 1) / (THREADS * LOADS);
    read_vectors<<<blocks, THREADS, 0, stream>>>((const uint4 *)((const char *)data + skipped),
                                                 count);
    return cudaGetLastError();
}

cudaError_t bare_cub_sort(void *scratch, size_t *scratch_bytes, const uint32_t *keys,
                          uint32_t *out_keys, uint64_t count, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortKeys(scratch, *scratch_bytes, keys, out_keys, count, 0, 32,
                                          stream);
}
