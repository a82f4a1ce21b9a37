/* Choosing the first digits of one long array from a sample of its keys.
 *
 * Unless plain digits spread the keys evenly, their range is cut into cells, and a table gives the
 * share of the sample that lies before each cell. Digits that follow it hold about as many keys
 * each, so skewed keys take no more levels than uniform ones. */
#ifndef RK_CUDA_SORT_TABLE_CUH
#define RK_CUDA_SORT_TABLE_CUH

#include "kernels/cuda/device/ranks.cuh"
#include "kernels/cuda/sort/digits.cuh"

namespace rk {

constexpr rk_u32 TABLE_THREADS = RK_TABLE_CELLS;

template <class Key>
__global__
__launch_bounds__(TABLE_THREADS) void sort_table(const __grid_constant__ rk_sort_job job) {
    using Rank = WideRank<Key>;
    /* Neighbours share a sector of memory, so a few cost no more to read than one. */
    constexpr rk_u32 ITEMS = 16, NEIGHBOURS = 4, PLACES = TABLE_THREADS * ITEMS / NEIGHBOURS;
    __shared__ rk_u32 counts[RK_TABLE_CELLS], sums[TABLE_THREADS / RK_WARP], total;
    __shared__ rk_u16 table[RK_TABLE_CELLS + 1];
    __shared__ struct {
        Digits<Rank> digits;
        Rank pivot;
        bool has_pivot;
        rk_u32 table_digits; /* or 0 if no table is needed */
    } guessed;
    const Key *keys = (const Key *)job.planes[0][RK_INPUT_SIDE].base;
    const rk_u64 length = job.rows.length;
    wait_for_earlier_kernels();

    /* 1. Read the sample, and guess from a warp's worth of keys whether it is needed. */
    const Key first = keys[Guess<Rank>::place(length, lane(), RK_WARP)];
    Rank ranks[ITEMS];
    each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
        const rk_u32 index = (i * TABLE_THREADS + threadIdx.x) / NEIGHBOURS;
        const rk_u64 at = Guess<Rank>::place(length, index, PLACES) / NEIGHBOURS * NEIGHBOURS;
        ranks[i] = keys[lesser(at + threadIdx.x % NEIGHBOURS, length - 1)];
    });
    counts[threadIdx.x] = 0;
    if (!warp()) {
        const Guess<Rank> guess(rank_of(job.order, first), 0, (Key)~0ULL, job.order.infinity, true);
        if (!lane())
            guessed = {guess.digits(RK_TABLE_CELLS << CELL_BITS), guess.pivot, guess.has_pivot,
                       guess.is_plain ? 0 : guess.free_digits()};
    }
    __syncthreads();
    Digits<Rank> digits = guessed.digits;
    const bool has_table = guessed.table_digits;

    /* 2. Count the keys in each cell, and scale the sums to digits with 8 bits of fraction. */
    if (has_table) {
        each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
            const Rank rank = rank_of(job.order, (Key)ranks[i]);
            if (!guessed.has_pivot || rank != guessed.pivot)
                atomicAdd(&counts[digits.of(rank) >> CELL_BITS], 1);
        });
        __syncthreads();
        const rk_u32 own = counts[threadIdx.x], through = sum_of_earlier_threads(sums, own) + own;
        if (threadIdx.x == TABLE_THREADS - 1)
            total = greater(through, 1U);
        __syncthreads();
        job.table[threadIdx.x + 1] = table[threadIdx.x + 1] =
            (rk_u16)(through * (guessed.table_digits * RK_DIGITS - 1) / total);
        if (!threadIdx.x)
            job.table[0] = table[0] = 0;
        __syncthreads();
    }
    if (!threadIdx.x) {
        digits.has_table = has_table;
        if (guessed.has_pivot)
            digits.set_pivot(guessed.pivot, table);
        *(Digits<Rank> *)job.digits = digits;
    }
}

} // namespace rk
#endif
