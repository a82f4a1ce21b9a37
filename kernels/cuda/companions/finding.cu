/* The companions that find where each key belongs: search and histogram. */
#include "kernels/cuda/companions/steps.cuh"
#include "kernels/cuda/device/bins.cuh"

#include <cub/device/device_histogram.cuh>
#include <cub/thread/thread_search.cuh>

namespace rk {

/* The ranks of keys at their own width: a search reads too few of them to be worth widening. */
template <class Key>
struct Ranks {
    using Word = cuda::std::conditional_t<sizeof(Key) == 8, rk_u64, rk_u32>;
    const Key *keys;
    Rank<Word> rank;

    RK_DEVICE Word operator[](rk_u32 at) const {
        return rank((Word)__ldg(keys + at) << 8 * (sizeof(Word) - sizeof(Key)));
    }
};

template <class Key>
static void search_among(Steps &steps, const rankd_search_args &args) {
    const Ranks<Key> keys = {(const Key *)args.keys, {word_order(args.dtype, args.descending)}};
    const Ranks<Key> needles = {(const Key *)args.needles, keys.rank};
    const Column lower = column_of(args.out_lower, rankd_dtype_bytes(args.index_type));
    const Column upper = column_of(args.out_upper, rankd_dtype_bytes(args.index_type));
    const rk_u32 length = args.shape.length;
    steps.each((rk_u32)args.other_length, [=] __device__(rk_u32 i) {
        if (lower.bytes)
            lower(i, cub::LowerBound(keys, length, needles[i]));
        if (upper.bytes)
            upper(i, cub::UpperBound(keys, length, needles[i]));
    });
}

void queue_search(Steps &steps, const rankd_search_args &args) {
    with_key(rankd_dtype_bytes(args.dtype),
             [&](auto key) { search_among<decltype(key)>(steps, args); });
}

/* For many bins, where a copy of them for each block would take more time than it saves. */
template <class Key, class Bin>
static void count_in_place(Steps &steps, const rankd_histogram_args &args, const void *keys,
                           Bin bin_of) {
    rk_u64 *counts = (rk_u64 *)args.out_counts;
    steps.clear(counts, args.bins * sizeof *counts);
    steps.each((rk_u32)args.shape.length, [=] __device__(rk_u32 i) {
        int bin = bin_of(((const Key *)keys)[i]);
        rk_u32 alike = __match_any_sync(__activemask(), bin);
        if (bin >= 0 && !(alike & lanes_before()))
            atomicAdd(counts + bin, (rk_u64)__popc(alike));
    });
}

struct EvenBin {
    rk_even_bins bins;

    RK_DEVICE int operator()(double key) const {
        return rk_even_bin(bins, key);
    }
};

template <class Number>
static void count_evenly(Steps &steps, const rankd_histogram_args &args) {
    const rk_u32 length = args.shape.length;
    const Number *keys = (const Number *)as_numbers(steps, args.keys, args.dtype, length);
    const rk_even_bins bins = rk_even_bins_of(args.low, args.high, args.bins);
    if (args.bins > MOST_SHARED_BINS)
        return count_in_place<Number>(steps, args, keys, EvenBin{bins});
    const rk_u32 blocks =
        rk_min(length / (8 * BIN_THREADS) + 1, BIN_BLOCKS * steps.gpu->multiprocessors);
    steps.clear(args.out_counts, args.bins * sizeof *args.out_counts);
    steps.launch(count_even_bins<Number>, Queue::Grid{blocks, BIN_THREADS}, keys, length, bins,
                 (rk_u64 *)args.out_counts);
}

/* A key's rank, but just below the last edge if it is on it: CUB leaves that edge out. */
template <class Word>
struct ClosedRank {
    Rank<Word> rank;
    const Word *last_edge;

    RK_DEVICE Word operator()(Word key) const {
        return rank(key) - (rank(key) == __ldg(last_edge));
    }
};

template <class Word>
struct EdgedBin {
    ClosedRank<Word> rank;
    int bins;

    RK_DEVICE int operator()(Word key) const {
        int bin = cub::UpperBound(rank.last_edge - bins, bins + 1, rank(key)) - 1;
        return bin < bins ? bin : -1;
    }
};

/* CUB gives a thread 64 bytes of neighbouring keys, and through an iterator it loads them one by
 * one. Their order does not matter, so this deals them out for a warp to load neighbours instead.
 */
template <class Word>
struct Dealt {
    const Word *keys;
    rk_u32 length;
    ClosedRank<Word> rank;

    RK_DEVICE Word operator()(rk_u32 at) const {
        constexpr rk_u32 EACH = 64 / sizeof(Word), ROUND = RK_WARP * EACH;
        rk_u32 dealt = at / ROUND * ROUND + at % EACH * RK_WARP + at % ROUND / EACH;
        return rank(__ldg(keys + (at < length / ROUND * ROUND ? dealt : at)));
    }
};

template <class Word>
static void count_between_edges(Steps &steps, const rankd_histogram_args &args) {
    const int length = args.shape.length, bins = args.bins;
    const void *keys = as_words(steps, args.keys, args.dtype, length);
    const Word *given = (const Word *)as_words(steps, args.edges, args.dtype, bins + 1);
    Word *edges = steps.take<Word>(bins + 1);
    const ClosedRank<Word> closed = {{word_order(args.dtype)}, edges + bins};
    steps.each(bins + 1, [=] __device__(int i) { edges[i] = closed.rank(given[i]); });
    if (args.bins > MOST_SHARED_BINS)
        return count_in_place<Word>(steps, args, keys, EdgedBin<Word>{closed, bins});
    rk_u32 *counts = steps.take<rk_u32>(bins);
    RK_CUB(steps, DeviceHistogram::HistogramRange,
           thrust::make_transform_iterator(thrust::counting_iterator<rk_u32>(0),
                                           Dealt<Word>{(const Word *)keys, (rk_u32)length, closed}),
           counts, bins + 1, (const Word *)edges, length);
    int64_t *out = args.out_counts;
    steps.each(bins, [=] __device__(int bin) { out[bin] = counts[bin]; });
}

void queue_histogram(Steps &steps, const rankd_histogram_args &args) {
    if (args.edges)
        return with_word(args.dtype,
                         [&](auto word) { count_between_edges<decltype(word)>(steps, args); });
    switch (args.dtype) {
    case RANKD_U32:
        return count_evenly<uint32_t>(steps, args);
    case RANKD_I32:
        return count_evenly<int32_t>(steps, args);
    case RANKD_U64:
        return count_evenly<uint64_t>(steps, args);
    case RANKD_I64:
        return count_evenly<int64_t>(steps, args);
    case RANKD_F64:
        return count_evenly<double>(steps, args);
    default:
        return count_evenly<float>(steps, args);
    }
}

} // namespace rk
