/* The lists of parts and buckets that one step of a sort leaves for later ones. */
#ifndef RK_CUDA_SORT_LISTS_CUH
#define RK_CUDA_SORT_LISTS_CUH

#include "kernels/cuda/device/ranks.cuh"
#include "kernels/cuda/sort/digits.cuh"

namespace rk {

/* Adds each lane's part to the list of `level`, with one copy for each of its tiles. An empty part
 * adds nothing. The whole warp calls this. */
RK_DEVICE void list_parts(const rk_sort_job &job, rk_u32 level, rk_part part) {
    rk_u64 tiles = (part.count + job.tile_keys - 1) >> (__ffs(job.tile_keys) - 1);
    rk_u64 first_tile = tiles ? atomicAdd(&job.lengths->tiles[level], tiles) : 0;
    rk_part *list = job.parts + level % 2 * (rk_u64)job.most_tiles;
    rk_u32 listing = __ballot_sync(ALL_LANES, tiles && first_tile + tiles <= job.most_tiles);
    for (; listing; listing &= listing - 1) {
        const int lister = __ffs(listing) - 1;
        auto from_lister = [&](auto mine) { return __shfl_sync(ALL_LANES, mine, lister); };
        rk_part theirs = {from_lister(part.first),
                          from_lister(part.count),
                          from_lister(part.row_first),
                          from_lister(part.least),
                          from_lister(part.greatest),
                          from_lister((rk_u32)first_tile),
                          part.side};
        for (rk_u32 i = lane(), end = from_lister((rk_u32)tiles); i < end; i += RK_WARP)
            list[theirs.first_tile + i] = theirs;
    }
}

RK_DEVICE void list_bucket(const rk_sort_job &job, rk_bucket bucket) {
    rk_u64 at = atomicAdd(&job.lengths->buckets, 1);
    if (at < job.most_buckets)
        job.buckets[at] = bucket;
}

/* Lists the part for the counting sort of dense.cuh if it qualifies, and returns whether so. That
 * needs each of its bins to stand for one key. */
template <class Key>
RK_DEVICE bool list_if_dense(const rk_sort_job &job, const rk_part &part) {
    constexpr rk_u64 BINS = 1 << RK_DENSE_BITS;
    const rk_u64 span = part.greatest - part.least;
    auto covers = [&](Key rank) { return (Key)(rank - part.least) < BINS; };
    if (span >= BINS || span < RK_DIGITS || part.count > job.dense_keys ||
        (job.order.infinity &&
         (covers(rank_of_zeros<Key>(job.order)) || covers(rank_of_nans<Key>(job.order)))))
        return false;
    rk_u64 at = atomicAdd(&job.lengths->dense, 1);
    if (at < job.most_dense)
        job.dense[at] = part;
    return true;
}

/* Lists each digit with too many keys for a block as a part of `next_level`, and the other digits
 * as buckets. Neighbouring digits share a bucket, in aligned groups of the greatest power of two
 * that fits a block. Digit d's keys lie on `side` from starts[d] on, except those of `done_digit`,
 * which are in the outputs. Thread d calls this for digit d. */
template <class Key>
RK_DEVICE void list_digits(const rk_sort_job &job, rk_u32 next_level, const rk_part &whole,
                           rk_u32 side, const rk_u64 *starts, rk_u32 done_digit,
                           const Digits<WideRank<Key>> &digits, const rk_u16 *table) {
    const rk_u32 digit = threadIdx.x;
    auto in_group = [&](rk_u32 size) {
        return starts[(digit | (size - 1)) + 1] - starts[digit & -size];
    };
    rk_u32 size = 1;
    while (size < RK_DIGITS && (digit ^ done_digit) >= 2 * size &&
           in_group(2 * size) <= RK_BLOCK_SORT_KEYS)
        size *= 2;
    rk_part part = {starts[digit], digit == done_digit ? 0 : in_group(size), 0, 0, 0, 0, side};
    const bool is_long = part.count > RK_BLOCK_SORT_KEYS;
    if (is_long) {
        WideRank<Key> least = whole.least, greatest = whole.greatest;
        digits.narrow(least, greatest, digit, table);
        part.row_first = whole.row_first, part.least = least, part.greatest = greatest;
    } else if (part.count && digit % size == 0) {
        list_bucket(job, {part.first, (rk_u32)part.count, part.side});
    }
    if (!is_long || list_if_dense<Key>(job, part))
        part.count = 0;
    list_parts(job, next_level, part);
}

/* Lists the segments that are too long for a warp, as buckets or as the first level's parts. Rows
 * of equal length need no list. */
static __global__
__launch_bounds__(RK_THREADS) void sort_list_segments(const __grid_constant__ rk_sort_job job,
                                                      rk_u64 greatest_rank) {
    for (rk_u64 row = grid_thread(); row - lane() < job.rows.count; row += grid_threads()) {
        Span span = row < job.rows.count ? row_span(job.rows, row) : Span{};
        bool is_long = span.length > RK_BLOCK_SORT_KEYS;
        if (span.length > RK_WARP_SORT_KEYS && !is_long)
            list_bucket(job, {span.first, (rk_u32)span.length, RK_INPUT_SIDE});
        list_parts(job, 0,
                   {span.first, is_long ? span.length : 0, span.first, 0, greatest_rank, 0,
                    RK_INPUT_SIDE});
    }
}

} // namespace rk
#endif
