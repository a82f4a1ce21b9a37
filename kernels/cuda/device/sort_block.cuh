/* Sorting short rows, a block to each, by a bitonic network over their entries in shared memory.
 * An entry's tag is its index, which makes the sort stable. */
#ifndef RK_CUDA_SORT_BLOCK_CUH
#define RK_CUDA_SORT_BLOCK_CUH

#include "kernels/cuda/device/entry.cuh"

namespace rk {

/* Every comparison puts the lesser entry first, so entries past `count` need not exist. */
template <class Entry>
RK_DEVICE void bitonic_sort(Entry *entries, rk_u32 count) {
    for (rk_u32 half = 1; half < count; half *= 2) {
        for (rk_u32 step = half; step > 0; step /= 2) {
            rk_u32 partner = step == half ? 2 * half - 1 : step;
            for (rk_u32 pair = threadIdx.x;; pair += blockDim.x) {
                rk_u32 low = 2 * pair - (pair & (step - 1)), high = low ^ partner;
                if (low >= count)
                    break;
                if (high >= count)
                    continue;
                Entry a = entries[low], b = entries[high];
                if (a > b) {
                    entries[low] = b;
                    entries[high] = a;
                }
            }
            __syncthreads(); /* one layer of the network before the next */
        }
    }
}

/* Takes an entry of shared memory for each key of the longest row, and a thread for every
 * RK_BLOCK_SORT_ITEMS of them. */
template <class Key>
__global__ __launch_bounds__(1024) void sort_block(rk_job job) {
    extern __shared__ uint4 shared[];
    EntryOf<Key> *entries = (EntryOf<Key> *)shared;
    for (rk_u64 row = blockIdx.x; row < job.rows.count; row += gridDim.x) {
        Span span = row_span(job.rows, row);
        rk_u32 count = (rk_u32)span.length;
        for (rk_u32 i = threadIdx.x; i < count; i += blockDim.x)
            entries[i] = make_entry(rank_of(job.order, ((const Key *)job.keys)[span.first + i]), i);
        __syncthreads(); /* loaded before sorting */
        bitonic_sort(entries, count);

        Result<Key> results[RK_BLOCK_SORT_ITEMS];
#pragma unroll
        for (rk_u32 item = 0; item < RK_BLOCK_SORT_ITEMS; item++) {
            rk_u32 i = item * blockDim.x + threadIdx.x;
            if (i < count)
                results[item] =
                    result_of(job, span.first, (rk_u32)entries[i], entry_rank<Key>(entries[i]));
        }
        __syncthreads(); /* the row is read before a sort in place overwrites it */
#pragma unroll
        for (rk_u32 item = 0; item < RK_BLOCK_SORT_ITEMS; item++) {
            rk_u32 i = item * blockDim.x + threadIdx.x;
            if (i < count)
                store_result(job, span.first + i, results[item]);
        }
    }
}

} // namespace rk
#endif
