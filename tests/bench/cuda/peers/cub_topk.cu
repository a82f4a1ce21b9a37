/* CUB's top-k in its only mode, unsorted and not deterministic: DeviceTopK for one array, and
 * DeviceBatchedTopK for rows. */
#include "tests/bench/cuda/peer.h"
#include "tests/bench/cuda/peers/cub_route.cuh"

#include <cuda_bf16.h>

#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/argument>
#include <cuda/iterator>

namespace {

constexpr int LONGEST_IN_BLOCK = 8192, LONGEST_IN_CLUSTER = 1 << 21;
constexpr bool HAS_CLUSTERS = CUB_VERSION >= 300600;

auto weakest_mode(cudaStream_t stream) {
    using namespace cuda::execution;
    return cuda::std::execution::env{
        require(determinism::not_guaranteed, tie_break::unspecified, output_ordering::unsorted),
        cuda::stream_ref{stream}};
}

template <typename Key>
cudaError_t of_array(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    return cub::DeviceTopK::MaxPairs(scratch, *bytes, (const Key *)job->keys, (Key *)job->out_keys,
                                     cuda::make_counting_iterator(int32_t{0}), job->out_places,
                                     job->count, job->k, weakest_mode(stream));
}

cudaError_t whole(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    if (job->rows == 1 && job->dtype == RANKD_F32)
        return of_array<float>(job, scratch, bytes, stream);
    if (job->rows == 1 && job->dtype == RANKD_BF16)
        return of_array<__nv_bfloat16>(job, scratch, bytes, stream);
    return cudaErrorNotSupported;
}

template <typename Item>
auto rows_of(Item *items, int64_t stride) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(items), stride);
}

template <int MOST, typename Key, typename Rows, typename Lengths>
cudaError_t of_batch(const peer_job *job, Rows rows, Lengths lengths, void *scratch, size_t *bytes,
                     cudaStream_t stream) {
    return cub::DeviceBatchedTopK::MaxPairs(
        scratch, *bytes, rows, rows_of((Key *)job->out_keys, job->k),
        cuda::make_constant_iterator(cuda::make_counting_iterator(int32_t{0})),
        rows_of(job->out_places, job->k), lengths,
        cuda::args::immediate{job->k, cuda::args::bounds<1, MOST>()},
        cuda::args::immediate{int64_t{job->rows}}, weakest_mode(stream));
}

/* CUB chooses its kernel by a bound that is known when compiling, so each length gets a tight one.
 */
template <int MOST, typename Key>
cudaError_t of_rows(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    return of_batch<MOST, Key>(job, rows_of((const Key *)job->keys, job->longest),
                               cuda::args::immediate{job->longest, cuda::args::bounds<1, MOST>()},
                               scratch, bytes, stream);
}

struct RowStart {
    const float *keys;
    const int64_t *offsets;
    [[maybe_unused]] __host__ __device__ const float *operator()(int64_t row) const {
        return keys + offsets[row];
    }
};

struct RowLength {
    const int64_t *offsets;
    [[maybe_unused]] __host__ __device__ int operator()(int64_t row) const {
        return (int)(offsets[row + 1] - offsets[row]);
    }
};

template <int MOST>
cudaError_t of_ragged(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    auto numbers = cuda::make_counting_iterator(int64_t{0});
    return of_batch<MOST, float>(
        job,
        cuda::make_transform_iterator(numbers, RowStart{(const float *)job->keys, job->offsets}),
        cuda::args::deferred_sequence{
            cuda::make_transform_iterator(numbers, RowLength{job->offsets}),
            cuda::args::bounds<0, MOST>(), cuda::args::bounds(0, job->longest)},
        scratch, bytes, stream);
}

template <bool CLUSTERS>
cudaError_t batched(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    if (job->dtype == RANKD_F32 && !job->ragged && job->longest <= LONGEST_IN_BLOCK) {
        peer_call *call = job->longest <= 256    ? of_rows<256, float>
                          : job->longest <= 4096 ? of_rows<4096, float>
                                                 : of_rows<LONGEST_IN_BLOCK, float>;
        return call(job, scratch, bytes, stream);
    }
    if constexpr (CLUSTERS) {
        if (job->longest > LONGEST_IN_CLUSTER)
            return cudaErrorNotSupported;
        if (job->dtype == RANKD_F32 && job->ragged)
            return of_ragged<LONGEST_IN_CLUSTER>(job, scratch, bytes, stream);
        if (job->dtype == RANKD_F32)
            return of_rows<LONGEST_IN_CLUSTER, float>(job, scratch, bytes, stream);
        if (job->dtype == RANKD_BF16 && !job->ragged)
            return of_rows<LONGEST_IN_CLUSTER, __nv_bfloat16>(job, scratch, bytes, stream);
    }
    return cudaErrorNotSupported;
}

} // namespace

const peer_way *peer_ways(void) {
    static const peer_way ways[] = {
        {"cub unsorted", cub_route("DeviceTopK"), PEER_UNSORTED_TOPK, whole},
        {"cub unsorted", cub_route("DeviceBatchedTopK"), PEER_UNSORTED_TOPK, batched<HAS_CLUSTERS>},
        {},
    };
    return ways;
}
