/* Counting sort, for a part whose keys have no values or indices and span at most 2^16
 * ranks. The output is written from the counts alone. Large arrays of floats are mostly such
 * parts. */
#ifndef RK_CUDA_SORT_DENSE_CUH
#define RK_CUDA_SORT_DENSE_CUH

#include "kernels/cuda/sort/tile.cuh"

namespace rk {

/* Shared memory has room for only half of the 2^16 counts, so a block may read its part twice. */
template <class Key>
class DenseSort {
    static constexpr rk_u32 THREADS = RK_DENSE_THREADS, WARPS = THREADS / RK_WARP;
    static constexpr rk_u32 BINS = RK_DENSE_BYTES / sizeof(rk_u32), VECTORS = BINS / 4 / THREADS;

  public:
    RK_DEVICE DenseSort(const rk_sort_job &job, const rk_part &part, uint4 *vectors)
        : order(job.order), vectors(vectors), count((rk_u32)part.count),
          from((const Key *)job.planes[0][part.side].base + part.first),
          to((Key *)job.planes[0][RK_OUTPUT_SIDE].base + part.first) {}

    RK_DEVICE void sort(Key least, rk_u32 span, rk_u32 (&sums)[WARPS]) const {
        rk_u32 done = 0;
#pragma unroll 1
        for (rk_u32 lowest = 0; lowest <= span; lowest += BINS) {
            tally(least + lowest);
            scan(done, sums);
            /* Even if the keys have changed, this writes the whole part and nothing beyond it. */
            rk_u32 end = lowest + BINS > span ? count : lesser(bins()[BINS - 1], count);
            write(least + lowest, done, end);
            done = end;
            __syncthreads(); /* the bins are read */
        }
    }

  private:
    const rk_key_order order;
    uint4 *const vectors;
    const rk_u32 count;
    const Key *const from;
    Key *const to;

    RK_DEVICE rk_u32 *bins() const {
        return (rk_u32 *)vectors;
    }

    /* Counts the keys that have each of the BINS ranks from `lowest` up. */
    RK_DEVICE void tally(Key lowest) const {
        constexpr rk_u32 LOADS = 64 / sizeof(Key);
#pragma unroll
        for (rk_u32 i = 0; i < VECTORS; i++)
            vectors[i * THREADS + threadIdx.x] = {};
        __syncthreads();
        /* Within a part, the next rank is always the key's bits plus 1, or always minus 1. So a
         * subtraction and that sign give the bin, with no rank computed. */
        const rk_u32 first = (rk_u32)key_of(order, lowest);
        const rk_u32 step = (rk_u32)key_of(order, (Key)(lowest + 1)) - first;
        auto add = [&](Key key) {
            rk_u32 bin = ((rk_u32)key - first) * step;
            if (bin < BINS)
                atomicAdd(&bins()[bin], 1);
        };
        rk_u32 at = threadIdx.x;
#pragma unroll 1
        for (; at + (LOADS - 1) * THREADS < count; at += LOADS * THREADS) {
            Key keys[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                keys[i] = from[at + i * THREADS];
#pragma unroll
            for (Key key : keys)
                add(key);
        }
        Key keys[LOADS];
#pragma unroll
        for (rk_u32 i = 0; i < LOADS; i++)
            keys[i] = at + i * THREADS < count ? from[at + i * THREADS] : first - step;
#pragma unroll
        for (Key key : keys)
            add(key);
        __syncthreads();
    }

    /* Turns each bin's count into where its keys end. */
    RK_DEVICE void scan(rk_u32 start, rk_u32 (&sums)[WARPS]) const {
        uint4 *mine = vectors + warp() * VECTORS * RK_WARP + lane();
        rk_u32 before[VECTORS], total = 0;
#pragma unroll
        for (rk_u32 i = 0; i < VECTORS; i++) {
            uint4 four = mine[i * RK_WARP];
            rk_u32 sum = four.x + four.y + four.z + four.w, running = warp_running_sum(sum);
            before[i] = total + running - sum;
            total += __shfl_sync(ALL_LANES, running, RK_WARP - 1);
        }
        start += sum_of_earlier_warps(sums, total);
#pragma unroll
        for (rk_u32 i = 0; i < VECTORS; i++) {
            uint4 four = mine[i * RK_WARP];
            four.w += four.z += four.y += four.x += start + before[i];
            mine[i * RK_WARP] = four;
        }
        __syncthreads();
    }

    /* A binary search of the SPAN bins from `bin` on. Returns the one that holds `place`, or the
     * last if none does. */
    template <rk_u32 SPAN>
    RK_DEVICE rk_u32 find(rk_u32 bin, rk_u32 place) const {
#pragma unroll
        for (rk_u32 step = SPAN / 2; step > 0; step /= 2)
            bin += bins()[bin + step - 1] <= place ? step : 0;
        return bin;
    }

    /* Writes the keys that the bins describe. The warps take equal shares of the output, and each
     * walks through the bins a window at a time. */
    RK_DEVICE void write(Key lowest, rk_u32 begin, rk_u32 end) const {
        constexpr rk_u32 WINDOW = 128;
        rk_u32 share = (end - begin + WARPS - 1) / WARPS, place = begin + warp() * share;
        end = lesser(end, place + share);
#pragma unroll 1
        for (rk_u32 bin = find<BINS>(0, place) & -WINDOW; place < end; bin += WINDOW) {
            rk_u32 stop = bin + WINDOW < BINS ? lesser(bins()[bin + WINDOW - 1], end) : end;
#pragma unroll 4
            for (rk_u32 mine = place + lane(); mine < stop; mine += RK_WARP)
                to[mine] = key_of(order, (Key)(lowest + find<WINDOW>(bin, mine)));
            place = stop;
        }
    }
};

template <class Key>
__global__ __launch_bounds__(RK_DENSE_THREADS,
                             1) void sort_dense(const __grid_constant__ rk_sort_job job) {
    extern __shared__ uint4 dense_bins[];
    __shared__ rk_u32 sums[RK_DENSE_THREADS / RK_WARP], next;
    wait_for_earlier_kernels();
    const rk_u64 parts = job.lengths->dense <= job.most_dense ? job.lengths->dense : 0;
    for (rk_u32 part_index = blockIdx.x; part_index < parts; part_index = next) {
        const rk_part part = job.dense[part_index];
        DenseSort<Key>(job, part, dense_bins)
            .sort((Key)part.least, (rk_u32)(part.greatest - part.least), sums);
        if (threadIdx.x == 0)
            next = gridDim.x + atomicAdd(&job.lengths->dense_taken, 1);
        __syncthreads();
    }
}

} // namespace rk
#endif
