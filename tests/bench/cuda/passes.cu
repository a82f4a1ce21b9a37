/* Plain passes over arrays on the GPU: the floor, a digest, and the making of some inputs. */
#include "tests/bench/cuda/passes.h"

#include <algorithm>

constexpr size_t THREADS = 256, LOADS = 4;

__device__ unsigned sink;

/* The aligned vectors that lie within some bytes. */
struct Vectors {
    uint4 *first;
    size_t count;

    Vectors(const void *data, size_t bytes) {
        size_t skipped = -(uintptr_t)data % sizeof(uint4);
        first = (uint4 *)((const char *)data + skipped);
        count = bytes > skipped ? (bytes - skipped) / sizeof(uint4) : 0;
    }
};

static unsigned blocks_for(size_t vectors) {
    return vectors ? (vectors + THREADS * LOADS - 1) / (THREADS * LOADS) : 1;
}

static __device__ void read(const uint4 *vectors, size_t count) {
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

static __global__ void read_vectors(const uint4 *vectors, size_t count) {
    read(vectors, count);
}

cudaError_t read_once(const void *data, size_t bytes, cudaStream_t stream) {
    const Vectors input(data, bytes);
    read_vectors<<<blocks_for(input.count), THREADS, 0, stream>>>(input.first, input.count);
    return cudaGetLastError();
}

static __global__ void read_and_write_vectors(Vectors input, Vectors first, Vectors second) {
    for (size_t store = 0; store < LOADS; store++) {
        size_t i = (blockIdx.x * LOADS + store) * THREADS + threadIdx.x;
        if (i < first.count)
            first.first[i] = {};
        if (i < second.count)
            second.first[i] = {};
    }
    read(input.first, input.count);
}

cudaError_t read_and_write(const void *data, size_t bytes, void *first, size_t first_bytes,
                           void *second, size_t second_bytes, cudaStream_t stream) {
    const Vectors input(data, bytes), outputs[] = {{first, first_bytes}, {second, second_bytes}};
    const size_t most = std::max({input.count, outputs[0].count, outputs[1].count});
    read_and_write_vectors<<<blocks_for(most), THREADS, 0, stream>>>(input, outputs[0], outputs[1]);
    return cudaGetLastError();
}

static __device__ uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static __global__ void draw_normal(void *keys, bool narrow, uint64_t count, uint64_t seed) {
    const uint64_t at = blockIdx.x * THREADS + threadIdx.x;
    const uint64_t bits = mixed((seed << 40 | at) * 0x9e3779b97f4a7c15);
    const float radius = sqrtf(-2 * __logf(((float)(bits >> 32) + 0.5f) * 0x1p-32f));
    const float key = 3 * radius * cospif((float)(uint32_t)bits * 0x1p-31f);
    if (at < count && narrow)
        ((uint16_t *)keys)[at] = (uint16_t)(__float_as_uint(key) >> 16);
    else if (at < count)
        ((float *)keys)[at] = key;
}

cudaError_t fill_normal(void *keys, rankd_dtype dtype, uint64_t count, uint64_t seed) {
    draw_normal<<<(count + THREADS - 1) / THREADS, THREADS>>>(keys, dtype == RANKD_BF16, count,
                                                              seed);
    return cudaDeviceSynchronize();
}

__device__ unsigned long long running_digest;

static __global__ void digest_words(const uint64_t *words, size_t count, uint64_t salt) {
    uint64_t sum = 0;
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        sum += mixed(words[i] + (i + salt) * 0x9e3779b97f4a7c15);
    atomicAdd(&running_digest, sum);
}

cudaError_t add_to_digest(const void *data, size_t bytes, uint64_t *digest) {
    constexpr unsigned BLOCKS = 512;
    if (cudaError_t result = cudaMemcpyToSymbol(running_digest, digest, sizeof *digest))
        return result;
    digest_words<<<BLOCKS, THREADS>>>((const uint64_t *)data, bytes / sizeof(uint64_t), *digest);
    if (cudaError_t result = cudaGetLastError())
        return result;
    return cudaMemcpyFromSymbol(digest, running_digest, sizeof *digest);
}

static __global__ void number(int32_t *places, uint64_t count, const int64_t *offsets,
                              uint64_t rows) {
    int64_t at = blockIdx.x * THREADS + threadIdx.x;
    uint64_t row = 0;
    for (uint64_t end = rows; row + 1 < end;) {
        uint64_t middle = (row + end) / 2;
        (offsets[middle] <= at ? row : end) = middle;
    }
    if ((uint64_t)at < count)
        places[at] = (int32_t)(at - offsets[row]);
}

cudaError_t number_places(int32_t *places, uint64_t count, const int64_t *offsets, uint64_t rows) {
    number<<<(count + THREADS - 1) / THREADS, THREADS>>>(places, count, offsets, rows);
    return cudaGetLastError();
}

static __global__ void mark(const int64_t *drafts, size_t vocabulary, int32_t *tokens,
                            float *probabilities) {
    tokens[blockIdx.x] = (int32_t)drafts[blockIdx.x];
    probabilities[blockIdx.x * vocabulary + drafts[blockIdx.x]] = 1;
}

cudaError_t mark_drafts(const int64_t *drafts, size_t count, size_t vocabulary, int32_t *tokens,
                        float *probabilities) {
    if (cudaError_t result = cudaMemset(probabilities, 0, count * vocabulary * sizeof(float)))
        return result;
    mark<<<count, 1>>>(drafts, vocabulary, tokens, probabilities);
    return cudaGetLastError();
}
