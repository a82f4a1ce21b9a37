/* The companions that find where each key belongs: search and histogram. */
#include "kernels/cuda/companions/bins.cuh"
#include "kernels/cuda/companions/steps.cuh"

#include <cub/device/device_histogram.cuh>
#include <cub/thread/thread_search.cuh>

namespace rk {

template <class Use>
static __global__ void find_each(rk_u32 count, Use use) {
    if (const rk_u32 i = (rk_u32)grid_thread(); i < count)
        use(i);
}

/* As Steps::each(), for a search. A kernel with no shared memory turns all of it into cache, so a
 * small job that needs some must wait until a multiprocessor is empty. Beside a search that can
 * take 400 us. Keeping half as shared memory costs the search up to 3%. */
template <class Use>
static void search_each(Steps &steps, rk_u32 count, Use use) {
    constexpr int SHARED_PERCENT = 50;
    if (!count || !steps.are_planned())
        return;
    steps.queue.set((const void *)find_each<Use>, cudaFuncAttributePreferredSharedMemoryCarveout,
                    SHARED_PERCENT);
    steps.queue.launch(find_each<Use>, {blocks_for(count, RK_THREADS)}, count, use);
}

template <class Key>
struct Ranks {
    const Key *keys;
    Rank<Key> rank;

    RK_DEVICE Key operator[](rk_u32 at) const {
        return rank(__ldg(keys + at));
    }
};

template <class Key>
static void search_among(Steps &steps, const rankd_search_args &args) {
    const Ranks<Key> keys = {(const Key *)args.keys,
                             {rk_key_order_of(args.dtype, args.descending)}};
    const Ranks<Key> needles = {(const Key *)args.needles, keys.rank};
    const Column lower = column_of(args.out_lower, rankd_dtype_bytes(args.index_type));
    const Column upper = column_of(args.out_upper, rankd_dtype_bytes(args.index_type));
    const rk_u32 length = args.shape.length;
    search_each(steps, (rk_u32)args.other_length, [=] __device__(rk_u32 i) {
        if (lower.bytes)
            lower(i, cub::LowerBound(keys, length, needles[i]));
        if (upper.bytes)
            upper(i, cub::UpperBound(keys, length, needles[i]));
    });
}

void queue_search(Steps &steps, const rankd_search_args &args) {
    with_key_of(args.dtype, [&](auto key) { search_among<decltype(key)>(steps, args); });
}

/* For many bins, where a copy of them for each block would take more time than it saves. */
template <class Key, class Bin>
static void count_in_place(Steps &steps, const rankd_histogram_args &args, Bin bin_of) {
    const Key *keys = (const Key *)args.keys;
    rk_u64 *counts = (rk_u64 *)args.out_counts;
    steps.clear(counts, args.bins * sizeof *counts);
    search_each(steps, (rk_u32)args.shape.length, [=] __device__(rk_u32 i) {
        int bin = bin_of(keys[i]);
        rk_u32 alike = __match_any_sync(__activemask(), bin);
        if (bin >= 0 && !(alike & lanes_before()))
            atomicAdd(counts + bin, (rk_u64)__popc(alike));
    });
}

template <class Number, class Bin>
static void count_by(Steps &steps, const rankd_histogram_args &args, Bin bin_of) {
    const rk_u32 length = args.shape.length;
    if constexpr (sizeof(Number) > 1) {
        if (args.bins > MOST_SHARED_BINS)
            return count_in_place<Number>(steps, args, bin_of);
    }
    const rk_u32 blocks =
        rk_min(length / (8 * BIN_THREADS) + 1, BIN_BLOCKS * steps.gpu->multiprocessors);
    steps.clear(args.out_counts, args.bins * sizeof *args.out_counts);
    steps.launch(count_even_bins<Number, Bin>, Queue::Grid{blocks, BIN_THREADS},
                 (const Number *)args.keys, length, bin_of, (rk_u64 *)args.out_counts);
}

template <class Number>
static void count_evenly(Steps &steps, const rankd_histogram_args &args) {
    constexpr bool ROUNDS = !std::is_integral_v<Number> && sizeof(Number) < 8;
    const rk_precision precision = rk_precision_of(args.dtype == RANKD_F16);
    const rk_even_bins bins =
        rk_even_bins_of(args.low, args.high, args.bins, ROUNDS ? &precision : nullptr);
    if constexpr (ROUNDS) {
        if (bins.step < 4 * rk_half_gap(precision, fmax(fabs(args.low), fabs(args.high))))
            return count_by<Number>(steps, args, NarrowBin{bins});
    }
    count_by<Number>(steps, args, WideBin{bins});
}

/* A key's rank, but just below the last edge if it is on it: CUB leaves that edge out. */
template <class Key>
struct ClosedRank {
    Rank<Key> rank;
    const Key *last_edge;

    RK_DEVICE Key operator()(Key key) const {
        return rank(key) - (rank(key) == __ldg(last_edge));
    }
};

template <class Key>
struct EdgedBin {
    ClosedRank<Key> rank;
    int bins;

    RK_DEVICE int operator()(Key key) const {
        int bin = cub::UpperBound(rank.last_edge - bins, bins + 1, rank(key)) - 1;
        return bin < bins ? bin : -1;
    }
};

/* CUB gives a thread 64 bytes of neighbouring wide keys, and through an iterator it loads them one
 * by one. Their order does not matter, so this deals them out for a warp to load neighbours
 * instead.
 */
template <class Key>
struct Dealt {
    const Key *keys;
    rk_u32 length;
    ClosedRank<Key> rank;

    RK_DEVICE Key operator()(rk_u32 at) const {
        constexpr rk_u32 EACH = sizeof(Key) < 4 ? 1 : 64 / sizeof(Key), ROUND = RK_WARP * EACH;
        rk_u32 dealt = at / ROUND * ROUND + at % EACH * RK_WARP + at % ROUND / EACH;
        return rank(__ldg(keys + (at < length / ROUND * ROUND ? dealt : at)));
    }
};

template <class Key>
static void count_between_edges(Steps &steps, const rankd_histogram_args &args) {
    const int length = args.shape.length, bins = args.bins;
    const Key *given = (const Key *)args.edges;
    Key *edges = steps.take<Key>(bins + 1);
    const ClosedRank<Key> closed = {{rk_key_order_of(args.dtype, false)}, edges + bins};
    steps.each(bins + 1, [=] __device__(int i) { edges[i] = closed.rank(given[i]); });
    if (args.bins > MOST_SHARED_BINS)
        return count_in_place<Key>(steps, args, EdgedBin<Key>{closed, bins});
    rk_u32 *counts = steps.take<rk_u32>(bins);
    RK_CUB(steps, DeviceHistogram::HistogramRange,
           read_by(Dealt<Key>{(const Key *)args.keys, (rk_u32)length, closed}), counts, bins + 1,
           (const Key *)edges, length);
    int64_t *out = args.out_counts;
    steps.each(bins, [=] __device__(int bin) { out[bin] = counts[bin]; });
}

void queue_histogram(Steps &steps, const rankd_histogram_args &args) {
    if (args.edges)
        return with_key_of(args.dtype,
                           [&](auto key) { count_between_edges<decltype(key)>(steps, args); });
    switch (args.dtype) {
#define CASE(DTYPE, Number) \
    case RANKD_##DTYPE:     \
        return count_evenly<Number>(steps, args);
        CASE(U8, uint8_t)
        CASE(I8, int8_t)
        CASE(U16, uint16_t)
        CASE(I16, int16_t)
        CASE(U32, uint32_t)
        CASE(I32, int32_t)
        CASE(U64, uint64_t)
        CASE(I64, int64_t)
        CASE(F16, __half)
        CASE(BF16, __nv_bfloat16)
        CASE(F32, float)
        CASE(F64, double)
#undef CASE
    default:
        abort();
    }
}

} // namespace rk
