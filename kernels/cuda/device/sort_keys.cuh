/* The kernels around a radix sort of one array's ranks, with nothing carried along.
 *
 * A rank tells its key's bits, except for a float's zeros and NaNs. Each of those kinds ends up as
 * one run, in input order, so they are copied there from the input. */
#ifndef RK_CUDA_SORT_KEYS_CUH
#define RK_CUDA_SORT_KEYS_CUH

#include "kernels/cuda/device/chunks.cuh"

namespace rk {

enum { ZEROS, NANS }; /* the classes of a tally */

template <class Key>
__global__ void sort_rank_keys(rk_job job, Key *ranks, rk_tally *tallies) {
    Chunk chunk(job.rows.length);
    rk_tally tally = {};
    chunk.for_each((const Key *)job.keys, [&](rk_u64 index, Key key, bool inside) {
        if (!inside)
            return;
        Key rank = ranks[index] = rank_of(job.order, key);
        tally.of[ZEROS] += rank == rank_of_zeros<Key>(job.order);
        tally.of[NANS] += rank == rank_of_nans<Key>(job.order);
    });
    tally = warp_total(tally);
    if (lane() == 0)
        tallies[chunk.number] = tally;
}

template <class Key>
RK_DEVICE rk_u64 start_of_run(const Key *sorted, rk_u64 count, Key rank) {
    rk_u64 low = 0, high = count;
    while (low < high) {
        rk_u64 middle = low + (high - low) / 2;
        if (sorted[middle] < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts each zero and NaN in `originals`, at its place in the sorted order. */
template <class Key>
__global__ void sort_place_originals(rk_job job, const Key *sorted, const rk_tally *tallies,
                                     Key *originals) {
    Chunk chunk(job.rows.length);
    if (!tallies[chunk.number].of[ZEROS] && !tallies[chunk.number].of[NANS])
        return;
    Key zeros = rank_of_zeros<Key>(job.order), nans = rank_of_nans<Key>(job.order);
    rk_tally next = sum_tallies(tallies, chunk.number);
    next.of[ZEROS] += start_of_run(sorted, job.rows.length, zeros);
    next.of[NANS] += start_of_run(sorted, job.rows.length, nans);
    chunk.for_each((const Key *)job.keys, [&](rk_u64, Key key, bool inside) {
        Key rank = rank_of(job.order, key);
        bool zero = inside && rank == zeros, nan = inside && rank == nans;
        if (!__any_sync(ALL_LANES, zero || nan))
            return;
        rk_u64 zero_place = count_before(next.of[ZEROS], zero);
        rk_u64 nan_place = count_before(next.of[NANS], nan);
        rk_u64 place = zero ? zero_place : nan_place;
        if ((zero || nan) && place < job.rows.length) /* the keys may have changed */
            originals[place] = key;
    });
}

template <class Key>
__global__ void sort_write_keys(rk_job job, const Key *sorted, const Key *originals) {
    Chunk(job.rows.length).for_each(sorted, [&](rk_u64 place, Key rank, bool inside) {
        if (inside)
            ((Key *)job.out_keys)[place] =
                is_shared(job.order, rank) ? originals[place] : key_of(job.order, rank);
    });
}

} // namespace rk
#endif
