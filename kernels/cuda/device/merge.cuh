/* Merging two arrays that may not be sorted.
 *
 * CUB's DeviceMerge leaves its arrays if they are not, and checking them first would add half to
 * the time. This puts the same steps of CUB's round a check of each tile in shared memory. */
#ifndef RK_CUDA_MERGE_CUH
#define RK_CUDA_MERGE_CUH

#include "kernels/cuda/device/words.cuh"

#include <cub/block/block_merge_sort.cuh>
#include <cuda/std/functional>

namespace rk {

template <class Word>
constexpr rk_u32 MERGE_ITEMS = sizeof(Word) == 4 ? 23 : 9; /* odd, to miss each other's banks */
template <class Word>
constexpr rk_u32 MERGE_TILE = RK_THREADS *MERGE_ITEMS<Word>;

struct MergedColumn {
    const void *left, *right;
    Column out;
};

template <class Word>
struct MergeJob {
    const Word *left, *right;
    rk_u32 left_length, right_length;
    Rank<Word> rank;
    MergedColumn columns[2]; /* the keys at their own width, and the values */
    const rk_u32 *splits;    /* how many of the left come before each tile */
    rk_u64 *unsorted;

    RK_DEVICE bool falls_at(const Word *keys, rk_u32 at) const {
        return at && rank(keys[at]) < rank(keys[at - 1]);
    }
};

struct MergeTile {
    rk_u32 left_first, right_first, left_count, count;
};

template <class Item, class Word>
RK_DEVICE void move_merged(const MergedColumn &column, const MergeTile &tile, const Word *sources) {
    constexpr rk_u32 BATCH = sizeof(Item) <= 8 ? 5 : 3;
    const Item *left = (const Item *)column.left + tile.left_first;
    const Item *right = (const Item *)column.right + tile.right_first - tile.left_count;
    Item *out = (Item *)column.out.data + tile.left_first + tile.right_first;
#pragma unroll 1
    for (rk_u32 at = threadIdx.x; at < tile.count; at += BATCH * RK_THREADS) {
        Item items[BATCH];
        each_of<BATCH>(BATCH, [&](rk_u32 i) {
            rk_u32 source = sources[lesser(at + i * RK_THREADS, tile.count - 1)];
            items[i] = (source < tile.left_count ? left : right)[source];
        });
        each_of<BATCH>(BATCH, [&](rk_u32 i) {
            if (at + i * RK_THREADS < tile.count)
                out[at + i * RK_THREADS] = items[i];
        });
    }
}

template <class Word>
__global__ __launch_bounds__(RK_THREADS, 5) void merge_tiles(RK_PARAMETER MergeJob<Word> job) {
    constexpr rk_u32 ITEMS = MERGE_ITEMS<Word>, SIZE = MERGE_TILE<Word>;
    __shared__ Word stage[SIZE + ITEMS + 1]; /* SerialMerge reads past the end */
    rk_u32 first = blockIdx.x * SIZE, left_first = job.splits[blockIdx.x];
    const MergeTile tile = {left_first, first - left_first, job.splits[blockIdx.x + 1] - left_first,
                            lesser(job.left_length + job.right_length - first, SIZE)};
    if (tile.left_count > tile.count) { /* the splits cross */
        *job.unsorted = true;
        return;
    }

    const Word *left = job.left + tile.left_first;
    const Word *right = job.right + tile.right_first - tile.left_count;
    Word ranks[ITEMS];
    each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
        rk_u32 at = i * RK_THREADS + threadIdx.x;
        ranks[i] = at < tile.count ? (at < tile.left_count ? left : right)[at] : 0;
    });
    const MergedColumn &values = job.columns[1];
    prefetch((const char *)values.left + (size_t)tile.left_first * values.out.bytes,
             tile.left_count * values.out.bytes);
    prefetch((const char *)values.right + (size_t)tile.right_first * values.out.bytes,
             (tile.count - tile.left_count) * values.out.bytes);
    bool falls = threadIdx.x == 0 && tile.left_count && job.falls_at(job.left, tile.left_first);
    falls |= threadIdx.x == RK_WARP && tile.left_count < tile.count &&
             job.falls_at(job.right, tile.right_first);
    /* Keys alone are made again from their ranks, unless one is a -0 or a NaN. */
    const Word infinity = job.rank.order.infinity, nan_rank = ~(Word)job.rank.order.flip;
    bool is_lossy = false;
    each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
        is_lossy |= ranks[i] == SIGN<Word>;
        stage[i * RK_THREADS + threadIdx.x] = ranks[i] = job.rank(ranks[i]);
        is_lossy |= ranks[i] == nan_rank;
    });
    const bool moves = __syncthreads_or(infinity && is_lossy) || values.out.bytes ||
                       job.columns[0].out.bytes != sizeof(Word);
    each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
        rk_u32 next = i * RK_THREADS + threadIdx.x + 1;
        falls |= (stage[next] < ranks[i]) & (next < tile.count) & (next != tile.left_count);
    });

    int left_count = tile.left_count, right_count = tile.count - tile.left_count;
    int before = lesser(threadIdx.x * ITEMS, tile.count), sources[ITEMS];
    cuda::std::less<Word> less;
    int of_left = cub::MergePath(stage, stage + left_count, left_count, right_count, before, less);
    /* Each way keeps one of the two results, which halves the registers. */
    auto merge_keeping = [&](const auto &kept) {
        cub::SerialMerge(stage, of_left, left_count + before - of_left, left_count - of_left,
                         right_count - (before - of_left), ranks, sources, less);
        falls = __syncthreads_or(falls); /* after which nobody reads the ranks */
        each_of<ITEMS>(ITEMS, [&](rk_u32 i) { stage[threadIdx.x * ITEMS + i] = kept[i]; });
    };
    if (moves)
        merge_keeping(sources);
    else
        merge_keeping(ranks);
    if (falls) {
        *job.unsorted = true;
        return;
    }
    __syncthreads();

    if (!moves) {
        Word *out = (Word *)job.columns[0].out.data + first + threadIdx.x;
        const Word sign = infinity ? SIGN<Word> : 0;
        return each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
            Word rising = stage[i * RK_THREADS + threadIdx.x] ^ (Word)job.rank.order.flip;
            if (i * RK_THREADS + threadIdx.x < tile.count)
                out[i * RK_THREADS] = ~rising & sign ? 0 - rising : rising ^ sign;
        });
    }
#pragma unroll 1
    for (const MergedColumn &column : job.columns)
        with_item(column.out, [&](auto item) { move_merged<decltype(item)>(column, tile, stage); });
}

} // namespace rk
#endif
