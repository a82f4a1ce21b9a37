/* The first step of a sort by passes: one read of the keys counts the values of all their bytes. */
#ifndef RK_CUDA_SORT_CENSUS_CUH
#define RK_CUDA_SORT_CENSUS_CUH

#include "kernels/cuda/device/rows.cuh"
#include "kernels/cuda/sort/passes.h"

namespace rk {

/* rk_rank32() before its flip, in fewer instructions. Adding `zero` turns -0.0 into 0.0, and every
 * NaN into 0x7fffffff. */
template <bool IS_FLOAT>
RK_DEVICE rk_u32 rising_rank(rk_u32 key, float zero = 0) {
    if constexpr (!IS_FLOAT)
        return key;
    const int bits = __float_as_int(__fadd_rn(__uint_as_float(key), zero)), sign = bits >> 31;
    return (bits ^ (sign | SIGN<rk_u32>)) - sign;
}

/* __byte_perm() would mask `byte` each time. */
RK_DEVICE rk_u32 byte_of(rk_u32 word, rk_u32 byte) {
    asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(0x4440 + byte));
    return word;
}

/* It also empties the ledger. */
template <bool IS_FLOAT>
__global__ void __launch_bounds__(RK_CENSUS_THREADS, resident_blocks(RK_CENSUS_THREADS, 2))
    sort_census(const __grid_constant__ rk_passes_job job) {
    /* Each byte has 8 columns, which are banks. The lanes take the bytes in different orders, so no
     * two add to the same bank at once. */
    constexpr rk_u32 COLUMNS = RK_WARP / RK_PASSES, VECTOR = 4;
    __shared__ rk_u32 counts[RK_DIGITS][RK_WARP], seen_ones, seen_zeros;
    const rk_u32 me = (rk_u32)grid_thread(), threads = (rk_u32)grid_threads();
    wait_for_earlier_kernels();
    for (rk_u32 row = warp(); row < RK_DIGITS; row += RK_CENSUS_THREADS / RK_WARP)
        counts[row][lane()] = 0;
    if (threadIdx.x == 0)
        seen_ones = seen_zeros = 0;
    __syncthreads(); /* the counts are empty */

    /* 1. Count the aligned vectors, and then the few keys at either end. */
    rk_u32 ones = 0, zeros = 0;
    auto add = [&](rk_u32 key) {
        const rk_u32 rank = rising_rank<IS_FLOAT>(key);
        ones |= rank, zeros |= ~rank;
        each_of<RK_PASSES>(RK_PASSES, [&](rk_u32 i) {
            const rk_u32 column = (lane() + i * COLUMNS) % RK_WARP;
            atomicAdd(&counts[byte_of(rank, column / COLUMNS)][column], 1);
        });
    };
    auto add_all = [&](uint4 keys) { add(keys.x), add(keys.y), add(keys.z), add(keys.w); };
    const rk_u32 head = lesser((rk_u32)(-(rk_u64)job.keys / sizeof *job.keys % VECTOR), job.count);
    const rk_u32 vectors = (job.count - head) / VECTOR;
    const uint4 *const aligned = (const uint4 *)(job.keys + head);
#pragma unroll 1
    for (rk_u32 at = me; at < vectors; at += 2 * threads) {
        const bool has_second = at + threads < vectors;
        const uint4 first = aligned[at], second = has_second ? aligned[at + threads] : uint4{};
        add_all(first);
        if (has_second)
            add_all(second);
    }
    if (me + vectors * VECTOR < job.count)
        add(job.keys[me < head ? me : me + vectors * VECTOR]);
    const rk_u32 ledger_rows = job.grouped_rows ? RK_PASSES * job.grouped_rows : job.tiles;
    for (rk_u32 at = me; at < ledger_rows * (RK_DIGITS / VECTOR); at += threads)
        ((uint4 *)job.ledger)[at] = {};

    /* 2. Add the block's findings to the census. */
    ones = __reduce_or_sync(ALL_LANES, ones), zeros = __reduce_or_sync(ALL_LANES, zeros);
    if (lane() == 0)
        atomicOr(&seen_ones, ones), atomicOr(&seen_zeros, zeros);
    __syncthreads(); /* the block has counted */
    const rk_u32 byte = threadIdx.x / RK_DIGITS, digit = threadIdx.x % RK_DIGITS;
    rk_u32 total = 0;
    each_of<COLUMNS>(
        COLUMNS, [&](rk_u32 i) { total += counts[digit][byte * COLUMNS + (digit + i) % COLUMNS]; });
    if (total)
        atomicAdd(&job.census->totals[byte][digit], total);
    if (threadIdx.x == 0)
        atomicOr(&job.census->ones, seen_ones), atomicOr(&job.census->zeros, seen_zeros);
}

} // namespace rk
#endif
