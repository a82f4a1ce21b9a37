/* Planning: pure functions from a GPU's description and bounded arguments to a route, its grid and
 * the layout of its scratch. Fields that end in `_at` are byte offsets into the scratch. */
#ifndef RK_CUDA_PLAN_H
#define RK_CUDA_PLAN_H

#include "kernels/cuda/cuda_kernels.h"
#include "kernels/cuda/device/job.h"
#include "proto/size.h"

#ifdef __cplusplus
extern "C" {
#endif

/* tuning.c says what each means. */
typedef struct rk_cuda_tuning {
    uint32_t warp_longest, warp_batch_longest, warp_batch_rows;
    uint32_t slice_bytes, split_slice_bytes, cluster_fill_percent;
    uint32_t groups_percent, quota_percent, crowded_percent;
    uint32_t chunk_blocks, chunk_block_keys;
    uint32_t block_sort_keys, direct_sort_keys;
    uint32_t least_tile_quads, most_useful_blocks;
} rk_cuda_tuning;

extern const rk_cuda_tuning rk_cuda_tuned;

typedef enum rk_cuda_sort_route {
    RK_CUDA_SORT_BLOCK,
    RK_CUDA_SORT_KEYS,
    RK_CUDA_SORT_PAIRS,
    RK_CUDA_SORT_WIDE_PAIRS,
    RK_CUDA_SORT_ROUTES,
} rk_cuda_sort_route;

typedef struct rk_cuda_sort_plan {
    rk_cuda_sort_route route;
    uint32_t blocks;   /* keys: that share the array */
    uint32_t row_bits; /* pairs: of a row's label; 0 for a single row */
    uint64_t count;    /* of keys to sort */
    uint64_t labels_at[2], items_at[2], tallies_at, keys_at, values_at, cub_at, cub_bytes;
} rk_cuda_sort_plan;

typedef enum rk_cuda_topk_route {
    RK_CUDA_TOPK_WARP,
    RK_CUDA_TOPK_STREAM,
    RK_CUDA_TOPK_CLUSTER,
    RK_CUDA_TOPK_SPLIT,
    RK_CUDA_TOPK_RADIX,
    RK_CUDA_TOPK_STREAM_FALLBACK,
    RK_CUDA_TOPK_CLUSTER_FALLBACK,
    RK_CUDA_TOPK_SPLIT_FALLBACK,
    RK_CUDA_TOPK_ROUTES,
} rk_cuda_topk_route;

typedef struct rk_cuda_topk_plan {
    rk_cuda_topk_route route; /* never a fallback, which is `selection.bound_tiles` */
    uint32_t blocks;          /* that share a row */
    uint64_t most;            /* results in any row */
    rk_selection selection;
    bool deep; /* cluster: whether to load RK_SELECT_DEEP_VECTORS at a time */
    /* Radix. The rows' states come first, and all before `tallies_at` starts zeroed. */
    uint64_t ranks_at, ordinals_at, tallies_at;
    rk_cuda_sort_plan sort; /* of the winners, unless its count is 0 */
} rk_cuda_topk_plan;

typedef enum rk_cuda_sample_route {
    RK_CUDA_SAMPLE_BLOCK,
    RK_CUDA_SAMPLE_CLUSTER,
    RK_CUDA_SAMPLE_BLOCK_FALLBACK,
    RK_CUDA_SAMPLE_CLUSTER_FALLBACK,
    RK_CUDA_SAMPLE_ROUTES,
} rk_cuda_sample_route;

typedef struct rk_cuda_sample_plan {
    int route;       /* as it was asked for, so perhaps RK_CUDA_BEST_ROUTE */
    uint32_t blocks; /* that share a row */
    rk_tiling tiling;
    /* For a long top n, or else `ids_at` is 0. */
    uint64_t ranks_at, logprobs_at, ids_at;
    rk_cuda_topk_plan listing;
} rk_cuda_sample_plan;

extern const char *const rk_cuda_sample_routes[RK_CUDA_SAMPLE_ROUTES + 1];
extern const char *const rk_cuda_sort_routes[RK_CUDA_SORT_ROUTES + 1];
extern const char *const rk_cuda_topk_routes[RK_CUDA_TOPK_ROUTES + 1];

enum {
    RK_CUDA_BEST_ROUTE = -1,
    RK_CUDA_SCRATCH_ALIGNMENT = 256,
    RK_CUDA_FIRST_WITH_CLUSTERS = 90,
    RK_CUDA_PORTABLE_CLUSTER = 8, /* blocks */
    RK_CUDA_WIDE_CLUSTER = 16,
};

/* Each returns false if `route` cannot serve the arguments; the best route always can. They take
 * their scratch after the `summary->scratch_bytes` that are already spoken for. */
bool rk_cuda_plan_sort(const rankd_gpu *gpu, const rankd_sort_args *args, int route,
                       rk_cuda_sort_plan *plan, rankd_plan *summary);
bool rk_cuda_plan_topk(const rankd_gpu *gpu, const rankd_topk_args *args, int route,
                       rk_cuda_topk_plan *plan, rankd_plan *summary);
bool rk_cuda_plan_sample(const rankd_gpu *gpu, const rankd_sample_args *args, int route,
                         rk_cuda_sample_plan *plan, rankd_plan *summary);

/* The better of stream and cluster, for arguments that one of them serves. */
rk_cuda_topk_route rk_cuda_shared_topk_route(const rankd_gpu *gpu, const rankd_topk_args *args);

/* What the sampling kernels are told. `on_host` is as in rk_cuda_sharer. */
rk_sample_job rk_cuda_sample_job(const rankd_sample_args *args, uint32_t on_host);

/* The top-k that lists a long top n. */
rankd_topk_args rk_cuda_listing(const rankd_sample_args *args, const void *ranks, void *ids);

/* The sort that puts the radix route's winners in order, in place. */
rankd_sort_args rk_cuda_winners_sort(const rankd_topk_args *args, uint64_t most, const void *ranks,
                                     void *ordinals);

/* Returns the offset of `count` more items of scratch. */
static inline uint64_t rk_cuda_reserve(rankd_plan *summary, uint64_t count, uint64_t item_bytes) {
    uint64_t at = summary->scratch_bytes;
    summary->scratch_bytes =
        rk_add(at, rk_round_up(rk_mul(count, item_bytes), RK_CUDA_SCRATCH_ALIGNMENT));
    return at;
}

/* The size of an EntryOf<Key>. */
static inline uint32_t rk_cuda_entry_bytes(rankd_dtype dtype) {
    return rankd_dtype_bytes(dtype) > 4 ? 16 : 8;
}

/* How many blocks should share each row in a kernel that works by chunks. */
static inline uint32_t rk_cuda_chunk_blocks(const rankd_gpu *gpu, const rankd_shape *shape) {
    uint64_t resident = (uint64_t)gpu->multiprocessors * rk_cuda_tuned.chunk_blocks;
    uint64_t blocks = rk_min(resident / rk_max(shape->rows, 1),
                             rk_ceil_div(shape->longest, rk_cuda_tuned.chunk_block_keys));
    return (uint32_t)rk_max(blocks, shape->longest / INT32_MAX + 1); /* a block counts in 32 bits */
}

#ifdef __cplusplus
}
#endif
#endif
