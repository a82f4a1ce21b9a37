/* Planning: pure functions from a GPU's description and an operation's arguments to a route, its
 * grid and the layout of its scratch. The arguments are bounded, as operation.h defines. Fields
 * that end in `_at` are byte offsets into the scratch. */
#ifndef RK_CUDA_PLAN_H
#define RK_CUDA_PLAN_H

#include "kernels/cuda/cuda_kernels.h"
#include "kernels/cuda/sort/job.h"
#include "kernels/cuda/sort/passes.h"
#include "proto/base/size.h"

#ifdef __cplusplus
extern "C" {
#endif

/* tuning.c says what each means. */
typedef struct rk_cuda_tuning {
    uint32_t warp_work;
    uint32_t select_most_k, select_keys_per_winner, select_long_bytes;
    uint32_t slice_bytes, split_slice_bytes, cluster_fill_percent;
    uint32_t groups_percent, quota_percent, crowded_percent;
    uint32_t block_longest, block_batch_longest, block_share, most_prefetched_bytes;
    uint32_t sieve_slice_keys, sieve_deep_slice_bytes, sieve_longest_slice_bytes;
    uint32_t sieve_threads, sieve_keys_each, sieve_winners_each;
    uint32_t sample_spacing_log2, most_sampled_vectors, sift_share;
    uint32_t chunk_blocks, chunk_block_keys;
    uint32_t sort_mixed_rows, sort_cluster_keys, sort_grid_keys, sort_least_tile_keys;
    uint32_t sort_dense_share, sort_warp_blocks, sort_split_blocks, sort_bucket_blocks;
    uint32_t sort_narrow_levels, sort_wide_levels;
    uint32_t sort_long_pass_keys, sort_long_bare_keys;
    uint32_t sort_most_small_tiles, sort_pass_turns, sort_double_census_keys;
    uint32_t least_tile_quads, most_wide_teams;
    uint32_t stream_wave_percent, stream_narrow_wave_percent, most_packed_blocks;
    uint32_t stream_least_vocabulary, stream_fill_percent, stream_slice_tokens;
    uint32_t left_over_percent;
} rk_cuda_tuning;

extern const rk_cuda_tuning rk_cuda_tuned;

typedef enum rk_cuda_sort_route {
    RK_CUDA_SORT_WARP,
    RK_CUDA_SORT_BLOCK,
    RK_CUDA_SORT_MIXED,
    /* These split long rows, and differ in how the steps wait for each other. */
    RK_CUDA_SORT_CLUSTER,
    RK_CUDA_SORT_GRID,
    RK_CUDA_SORT_LEVELS,
    /* These take one row of 32-bit keys by a pass for each byte, and differ in their tiles. */
    RK_CUDA_SORT_PASSES,
    RK_CUDA_SORT_LONG_PASSES,
    RK_CUDA_SORT_PASSES_FALLBACK,
    RK_CUDA_SORT_ROUTES,
} rk_cuda_sort_route;

typedef struct rk_cuda_passes_plan {
    uint32_t census_blocks, blocks, tile_bytes;
    uint32_t tiles, items, turns, grouped_rows; /* as in rk_passes_job */
    uint64_t census_at, ledger_at, sides_at[2];
} rk_cuda_passes_plan;

typedef struct rk_cuda_sort_plan {
    rk_cuda_sort_route route;
    bool starts_early; /* whether a kernel may be launched while the one before it runs */
    union {
        struct {
            /* The grids, or 0 for a step not taken. Each of the first `separate_levels` is three
             * launches of `split_blocks`, and the others are one of `joint_blocks`. */
            uint32_t warp_blocks, split_blocks, joint_blocks, dense_blocks, block_blocks;
            uint32_t levels, separate_levels;
            bool has_table;
            uint32_t tile_keys, most_tiles, most_buckets, dense_keys; /* as in rk_sort_job */
            uint64_t scratch_at;
        };
        rk_cuda_passes_plan passes;
    };
} rk_cuda_sort_plan;

typedef enum rk_cuda_topk_route {
    RK_CUDA_TOPK_WARP,
    RK_CUDA_TOPK_STREAM,
    RK_CUDA_TOPK_CLUSTER,
    RK_CUDA_TOPK_SPLIT,
    RK_CUDA_TOPK_BLOCK,
    RK_CUDA_TOPK_SIEVE,
    RK_CUDA_TOPK_SIFT,
    RK_CUDA_TOPK_RADIX,
    RK_CUDA_TOPK_STREAM_FALLBACK,
    RK_CUDA_TOPK_CLUSTER_FALLBACK,
    RK_CUDA_TOPK_SPLIT_FALLBACK,
    RK_CUDA_TOPK_SIEVE_FALLBACK,
    RK_CUDA_TOPK_ROUTES,
} rk_cuda_topk_route;

typedef struct rk_cuda_topk_plan {
    rk_cuda_topk_route route; /* never a fallback, which is a flag in `selection` or `cutting` */
    uint32_t blocks;          /* for each row */
    uint32_t threads;         /* in a block of the routes block and sieve */
    uint64_t most;            /* the most results in any row */
    bool starts_early;        /* as in a sort's plan */
    bool may_share;           /* a launch, which takes the route stream or cluster */
    bool deep;                /* cluster: whether to load RK_SELECT_DEEP_VECTORS at a time */
    union {
        rk_selection selection;
        rk_cutting cutting;
        /* The rows' states come first, and all before `tallies_at` starts zeroed. */
        struct {
            uint64_t ranks_at, ordinals_at, tallies_at, lists_at, list_lengths_at;
            uint32_t list_room, sampled_vectors;
            rk_cuda_sort_plan sort; /* of the winners; all 0 if they stay unsorted */
        } radix;
    };
} rk_cuda_topk_plan;

typedef enum rk_cuda_sample_route {
    RK_CUDA_SAMPLE_BLOCK,
    RK_CUDA_SAMPLE_CLUSTER,
    RK_CUDA_SAMPLE_STREAM,
    RK_CUDA_SAMPLE_BLOCK_FALLBACK,
    RK_CUDA_SAMPLE_CLUSTER_FALLBACK,
    RK_CUDA_SAMPLE_ROUTES,
} rk_cuda_sample_route;

typedef struct rk_cuda_sample_plan {
    int route;       /* as it was asked for, so perhaps RK_CUDA_BEST_ROUTE */
    uint32_t blocks; /* for each row that is tiled */
    rk_tiling tiling;
    bool verifies;
    bool starts_early; /* as in a sort's plan */
    bool looks_ahead;  /* as in rk_slicing */
    /* The stream route. For the others `blocks` is 0. */
    struct {
        uint32_t blocks; /* for each row */
        uint32_t teams;  /* that tile the rows left over */
        uint64_t left_over_at;
        uint8_t *marks; /* the GPU's */
    } stream;
    /* Scratch and a top-k for a top n past RK_SHORT_TOP_N. Otherwise `ids_at` is 0. */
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
    RK_CUDA_MARK_BYTES = 1 << 16, /* whole pages on any host */
};

/* Each returns false if `route` cannot serve the arguments; the best route always can. Each places
 * its scratch after the `summary->scratch_bytes` that are already reserved, and adds to them. */
bool rk_cuda_plan_sort(const rankd_gpu *gpu, const rankd_sort_args *args, int route,
                       rk_cuda_sort_plan *plan, rankd_plan *summary);
bool rk_cuda_plan_topk(const rankd_gpu *gpu, const rankd_topk_args *args, int route,
                       rk_cuda_topk_plan *plan, rankd_plan *summary);
bool rk_cuda_plan_sample(const rankd_gpu *gpu, const rankd_sample_args *args, int route,
                         rk_cuda_sample_plan *plan, rankd_plan *summary);

/* How many keys of a row may reach a guessed bar, if one in `spacing` is sampled. */
uint64_t rk_cuda_most_candidates(uint64_t k, uint64_t spacing);
/* Whether they are a small enough share of the row for sifting to pay. */
bool rk_cuda_suits_sift(const rankd_topk_args *args, uint64_t most);
/* Whether a block can keep a whole row in its registers. */
bool rk_cuda_block_holds(const rankd_topk_args *args);
uint32_t rk_cuda_sieve_blocks(const rankd_gpu *gpu, const rankd_topk_args *args);
/* These finish the plan of a route. The first two return false if shared memory is too small. */
bool rk_cuda_plan_block(const rankd_gpu *gpu, const rankd_topk_args *args, rk_cuda_topk_plan *plan);
bool rk_cuda_plan_sieve(const rankd_gpu *gpu, const rankd_topk_args *args, bool trusts_guess,
                        rk_cuda_topk_plan *plan);
void rk_cuda_plan_radix(const rankd_gpu *gpu, const rankd_topk_args *args, rk_cuda_topk_plan *plan,
                        rankd_plan *summary);

/* The better of stream and cluster, for arguments that one of them serves. */
rk_cuda_topk_route rk_cuda_shared_topk_route(const rankd_gpu *gpu, const rankd_topk_args *args);

bool rk_cuda_passes_serve(const rankd_gpu *gpu, const rankd_sort_args *args, int route);
void rk_cuda_plan_passes(const rankd_gpu *gpu, const rankd_sort_args *args,
                         rk_cuda_sort_route route, rk_cuda_passes_plan *plan, rankd_plan *summary);

rk_sort_job rk_cuda_sort_job(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                             char *scratch);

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

static inline rk_rows rk_cuda_rows(const rankd_shape *shape) {
    rk_rows rows = {(const long long *)shape->offsets, shape->rows, shape->length, shape->stride,
                    shape->longest};
    return rows;
}

static inline bool rk_cuda_sorts_densely(const rankd_gpu *gpu) {
    return gpu->shared_bytes > RK_DENSE_BYTES;
}

static inline bool rk_cuda_holds_pass_tile(const rankd_gpu *gpu, uint32_t tile_bytes) {
    return (uint32_t)gpu->shared_bytes >= tile_bytes + RK_PASS_FIXED_BYTES;
}

/* Whether values or indices move with the keys. */
static inline bool rk_cuda_has_payload(const rankd_sort_args *args) {
    return args->out_values || args->out_indices;
}

static inline bool rk_cuda_sorts_in_place(const rankd_sort_args *args) {
    return args->out_keys == args->keys || (args->values && args->out_values == args->values);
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
