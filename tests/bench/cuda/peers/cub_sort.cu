/* CUB's sorts, called bare: the radix sort for one array, and each segmented sort for rows. */
#include "tests/bench/cuda/peer.h"
#include "tests/bench/cuda/peers/cub_route.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>
#include <cuda_bf16.h>

namespace {

template <typename Key, typename Count>
cudaError_t sort_keys(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, (const Key *)job->keys,
                                          (Key *)job->out_keys, (Count)job->count, 0,
                                          8 * sizeof(Key), stream);
}

template <typename Key, typename Count>
cudaError_t sort_pairs(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, *bytes, (const Key *)job->keys,
                                           (Key *)job->out_keys, job->places, job->out_places,
                                           (Count)job->count, 0, 8 * sizeof(Key), stream);
}

template <typename Count>
peer_call *radix_sort_of(rankd_dtype dtype, bool pairs) {
    switch (dtype) {
    case RANKD_U8:
        return pairs ? nullptr : sort_keys<uint8_t, Count>;
    case RANKD_BF16:
        return pairs ? nullptr : sort_keys<__nv_bfloat16, Count>;
    case RANKD_U32:
        return pairs ? sort_pairs<uint32_t, Count> : sort_keys<uint32_t, Count>;
    case RANKD_F32:
        return pairs ? sort_pairs<float, Count> : sort_keys<float, Count>;
    case RANKD_U64:
        return pairs ? nullptr : sort_keys<uint64_t, Count>;
    case RANKD_I32:
        return pairs ? sort_pairs<int32_t, Count> : nullptr;
    case RANKD_I64:
        return pairs ? sort_pairs<int64_t, Count> : nullptr;
    case RANKD_F64:
        return pairs ? sort_pairs<double, Count> : nullptr;
    default:
        return nullptr;
    }
}

/* CUB tunes by the width of the count, and the wider can be the faster (u32 x 2^24). */
template <typename Count>
cudaError_t radix(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    peer_call *sort = radix_sort_of<Count>(job->dtype, job->places);
    return sort && job->rows == 1 ? sort(job, scratch, bytes, stream) : cudaErrorNotSupported;
}

bool has_float_rows(const peer_job *job) {
    return job->rows > 1 && job->dtype == RANKD_F32 && job->places;
}

cudaError_t segmented_radix(const peer_job *job, void *scratch, size_t *bytes,
                            cudaStream_t stream) {
    if (!has_float_rows(job))
        return cudaErrorNotSupported;
    return cub::DeviceSegmentedRadixSort::SortPairs(
        scratch, *bytes, (const float *)job->keys, (float *)job->out_keys, job->places,
        job->out_places, job->count, job->rows, job->offsets, job->offsets + 1, 0, 32, stream);
}

/* SortPairs is the same code. It waits for the GPU to group the rows, so no graph can hold it. */
cudaError_t segmented(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    if (!has_float_rows(job))
        return cudaErrorNotSupported;
    return cub::DeviceSegmentedSort::StableSortPairs(
        scratch, *bytes, (const float *)job->keys, (float *)job->out_keys, job->places,
        job->out_places, job->count, job->rows, job->offsets, job->offsets + 1, stream);
}

} // namespace

const peer_way *peer_ways(void) {
    static const peer_way ways[] = {
        {"cub", cub_route("DeviceRadixSort"), PEER_SORT, radix<int>},
        {"cub", cub_route("DeviceRadixSort, 64-bit count"), PEER_SORT, radix<uint64_t>},
        {"cub", cub_route("DeviceSegmentedRadixSort"), PEER_SORT, segmented_radix},
        {"cub", cub_route("DeviceSegmentedSort"), PEER_SORT, segmented, true},
        {},
    };
    return ways;
}
