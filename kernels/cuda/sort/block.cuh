/* Sorting rows and buckets that fit in one block. */
#ifndef RK_CUDA_SORT_BLOCK_CUH
#define RK_CUDA_SORT_BLOCK_CUH

#include "kernels/cuda/device/block_order.cuh"
#include "kernels/cuda/sort/tile.cuh"

namespace rk {

template <class Key, rk_u32 THREADS, rk_u32 CAPACITY>
struct BlockSort : BlockOrder<SortTile<Key, THREADS, CAPACITY>> {
    using Order = BlockOrder<SortTile<Key, THREADS, CAPACITY>>;
    using Order::count, Order::first, Order::Order, Order::places, Order::position, Order::ranks;

    /* Sorts the tile, and writes it to the same range of the outputs. */
    RK_DEVICE void sort(typename Order::Shared &shared) {
        auto walk = [&](auto use) { each_place(use); };

        /* 1. Load the keys, and find their places. */
        this->load();
        bool lossy = this->make_ranks();
        lossy = this->place(shared, this->job.plane_count > KEY_PLANES<Key>, lossy);
        /* Two spares may have got the same place, and their stores would then race. */
        this->set_spares(places, position(Order::ITEMS - 1));

        /* 2. Rebuild the sorted keys from their ranks, if that loses no bits. */
        if (!lossy) {
            __syncthreads(); /* place() has finished with shared memory */
            this->each([&](rk_u32 i) { shared.staged[places[i]] = this->least + ranks[i]; });
            __syncthreads();
            this->write_keys(shared.staged, RK_OUTPUT_SIDE, walk);
        }

        /* 3. Move everything else. */
        this->move_planes((rk_u32 *)shared.staged, first, lossy, RK_OUTPUT_SIDE,
                          [&](auto write) { write(RK_OUTPUT_SIDE, walk); });
        __syncthreads(); /* shared memory is read before the next tile reuses it */
    }

    /* Calls use(place, position) for this thread's share of the staged elements. */
    template <class Use>
    RK_DEVICE void each_place(Use use) const {
        constexpr rk_u32 BATCH = 4;
        rk_u32 place = threadIdx.x;
#pragma unroll 1
        for (; place + (BATCH - 1) * THREADS < count; place += BATCH * THREADS)
#pragma unroll
            for (rk_u32 i = 0; i < BATCH; i++)
                use(place + i * THREADS, first + place + i * THREADS);
#pragma unroll 1
        for (; place < count; place += THREADS)
            use(place, first + place);
    }
};

/* Each block is one warp, and sorts rows of up to RK_WARP_SORT_KEYS. It skips longer rows. */
template <class Key>
__global__ __launch_bounds__(RK_WARP, resident_blocks(RK_WARP, 32)) void sort_by_warp(
    const __grid_constant__ rk_sort_job job) {
    using Sort = BlockSort<Key, RK_WARP, RK_WARP_SORT_KEYS>;
    __shared__ typename Sort::Shared shared;
    for (rk_u64 row = blockIdx.x; row < job.rows.count; row += gridDim.x) {
        Span span = row_span(job.rows, row);
        if (span.length && span.length <= RK_WARP_SORT_KEYS)
            Sort(job, RK_INPUT_SIDE, span.first, (rk_u32)span.length).sort(shared);
    }
}

/* Each block sorts one of the job's buckets at a time, or one row if the job has no buckets. */
template <class Key>
__global__ __launch_bounds__(RK_BLOCK_SORT_THREADS, sizeof(Key) > 4 ? 3 : 4) void sort_by_block(
    const __grid_constant__ rk_sort_job job) {
    using Sort = BlockSort<Key, RK_BLOCK_SORT_THREADS, RK_BLOCK_SORT_KEYS>;
    __shared__ typename Sort::Shared shared;
    auto bucket_at = [&](rk_u64 i) -> rk_bucket {
        if (job.buckets)
            return job.buckets[i];
        Span span = row_span(job.rows, i);
        return {span.first, (rk_u32)span.length, RK_INPUT_SIDE};
    };
    wait_for_earlier_kernels();
    rk_u64 count = job.buckets ? job.lengths->buckets : job.rows.count;
    if (job.buckets && count > job.most_buckets)
        return;
    for (rk_u64 i = blockIdx.x; i < count; i += gridDim.x) {
        rk_bucket bucket = bucket_at(i);
        prefetch_plane(job.planes[KEY_PLANES<Key>][bucket.side], bucket.first, bucket.count);
        if (bucket.count)
            Sort(job, bucket.side, bucket.first, bucket.count).sort(shared);
    }
}

} // namespace rk
#endif
