/* Top-k for any k and any length: find the k-th rank digit by digit, then collect the winners in
 * input order. Block (x, y) of the grid works on part y of rows x, x + gridDim.x and so on.
 *
 * Keys may change from one kernel to the next, so that the counts disagree. Every slot is therefore
 * checked before it is written, and one that nobody writes stays zero and becomes padding. */
#ifndef RK_CUDA_TOPK_RADIX_CUH
#define RK_CUDA_TOPK_RADIX_CUH

#include "kernels/cuda/device/chunks.cuh"
#include "kernels/cuda/device/topk_row.cuh"

namespace rk {

static_assert(RK_THREADS == RK_DIGITS, "a thread looks after one digit");

enum { ABOVE, TIED }; /* the classes of a tally, against the k-th rank */

/* Extends the prefix by the digit in which the k-th key lies, and clears the histogram. */
RK_DEVICE void choose_digit(rk_radix_state &state, rk_u64 k, rk_u32 shift) {
    __shared__ rk_u64 warp_sums[RK_WARPS];
    rk_u32 digit = RK_DIGITS - 1 - threadIdx.x, warp = threadIdx.x / RK_WARP;
    rk_u64 count = atomicExch(&state.histogram[digit], 0), through = count, above = state.above;
    for (rk_u32 step = 1; step < RK_WARP; step *= 2) {
        rk_u64 earlier = __shfl_up_sync(ALL_LANES, through, step);
        through += lane() >= step ? earlier : 0;
    }
    if (lane() == RK_WARP - 1)
        warp_sums[warp] = through;
    __syncthreads(); /* the sums are written, and the state is read before it changes */
    for (rk_u32 i = 0; i < warp; i++)
        above += warp_sums[i];
    above += through - count;
    if (above < k && k <= above + count) {
        state.prefix |= (rk_u64)digit << shift;
        state.above = above;
        state.ties = count;
    }
}

/* Counts the digit at `shift` among the keys that share the prefix. */
template <class Key>
__global__ void topk_count_digit(rk_topk_job job, rk_radix_state *states, rk_u32 shift) {
    __shared__ rk_u32 histogram[RK_DIGITS];
    for (rk_u64 r = blockIdx.x; r < job.io.rows.count; r += gridDim.x) {
        TopkRow<Key> row(job, r);
        rk_radix_state &state = states[r];
        Key prefix = (Key)state.prefix;
        histogram[threadIdx.x] = 0;
        __syncthreads(); /* cleared before counting */
        Chunk(row.span.length).for_each(row.keys(), [&](rk_u64, Key key, bool inside) {
            Key digit = (Key)(rank_of(job.io.order, key) ^ prefix) >> shift;
            if (inside && digit <= RK_DIGITS - 1)
                atomicAdd(&histogram[digit], 1);
        });
        __syncthreads(); /* counted before it is added to the row's */
        if (histogram[threadIdx.x])
            atomicAdd(&state.histogram[threadIdx.x], histogram[threadIdx.x]);
        __threadfence();
        __syncthreads(); /* added before the block reports */
        bool last =
            threadIdx.x == 0 && atomicInc(&state.finished_blocks, gridDim.y - 1) == gridDim.y - 1;
        if (__syncthreads_or(last)) {
            __threadfence();
            choose_digit(state, row.k, shift);
        }
    }
}

template <class Key>
__global__ void topk_tally(rk_topk_job job, const rk_radix_state *states, rk_tally *tallies) {
    for (rk_u64 r = blockIdx.x; r < job.io.rows.count; r += gridDim.x) {
        TopkRow<Key> row(job, r);
        Key kth = (Key)states[r].prefix;
        Chunk chunk(row.span.length);
        rk_tally tally = {};
        chunk.for_each(row.keys(), [&](rk_u64, Key key, bool inside) {
            Key rank = rank_of(job.io.order, key);
            tally.of[ABOVE] += inside && rank > kth;
            tally.of[TIED] += inside && rank == kth;
        });
        tally = warp_total(tally);
        if (lane() == 0)
            tallies[r * chunk.count + chunk.number] = tally;
    }
}

/* Writes each winner's rank, and its index plus one, to rows of `job.most` zeroed slots. */
template <class Key>
__global__ void topk_collect(rk_topk_job job, const rk_radix_state *states, const rk_tally *tallies,
                             Key *ranks, rk_u64 *ordinals) {
    for (rk_u64 r = blockIdx.x; r < job.io.rows.count; r += gridDim.x) {
        TopkRow<Key> row(job, r);
        Key kth = (Key)states[r].prefix;
        rk_u64 winning_ties = row.k - states[r].above;
        rk_u64 skipped_ties = job.prefer_larger ? states[r].ties - winning_ties : 0;
        Chunk chunk(row.span.length);
        rk_tally seen = sum_tallies(tallies + r * chunk.count, chunk.number);
        chunk.for_each(row.keys(), [&](rk_u64 index, Key key, bool inside) {
            Key rank = rank_of(job.io.order, key);
            if (!__any_sync(ALL_LANES, inside && rank >= kth))
                return;
            rk_u64 above = count_before(seen.of[ABOVE], inside && rank > kth);
            rk_u64 tied = count_before(seen.of[TIED], inside && rank == kth);
            bool wins = rank > kth || (rank == kth && tied - skipped_ties < winning_ties);
            rk_u64 slot = above + lesser(greater(tied, skipped_ties) - skipped_ties, winning_ties);
            if (inside && wins && slot < row.k) {
                ranks[r * job.most + slot] = rank;
                ordinals[r * job.most + slot] = index + 1;
            }
        });
    }
}

template <class Key>
__global__ void topk_write(rk_topk_job job, const rk_u64 *ordinals) {
    for (rk_u64 r = blockIdx.x; r < job.io.rows.count; r += gridDim.x) {
        TopkRow<Key> row(job, r);
        rk_u64 first = blockIdx.y * RK_THREADS + threadIdx.x;
        for (rk_u64 place = first; place < job.width; place += gridDim.y * RK_THREADS) {
            rk_u64 index = (place < row.k ? ordinals[r * job.most + place] : 0) - 1;
            row.store(place, index < row.span.length ? result_at<Key>(job.io, row.span.first, index)
                                                     : row.padding());
        }
        if (first == 0)
            row.store_count();
    }
}

} // namespace rk
#endif
