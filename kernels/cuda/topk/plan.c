/* Choosing a top-k's route and grid, and laying out its scratch. */
#include "kernels/cuda/plan.h"

const char *const rk_cuda_topk_routes[RK_CUDA_TOPK_ROUTES + 1] = {
    [RK_CUDA_TOPK_WARP] = "warp",
    [RK_CUDA_TOPK_STREAM] = "stream",
    [RK_CUDA_TOPK_CLUSTER] = "cluster",
    [RK_CUDA_TOPK_SPLIT] = "split",
    [RK_CUDA_TOPK_BLOCK] = "block",
    [RK_CUDA_TOPK_SIEVE] = "sieve",
    [RK_CUDA_TOPK_SIFT] = "sift",
    [RK_CUDA_TOPK_RADIX] = "radix",
    [RK_CUDA_TOPK_STREAM_FALLBACK] = "stream-fallback",
    [RK_CUDA_TOPK_CLUSTER_FALLBACK] = "cluster-fallback",
    [RK_CUDA_TOPK_SPLIT_FALLBACK] = "split-fallback",
    [RK_CUDA_TOPK_SIEVE_FALLBACK] = "sieve-fallback",
};

enum {
    LONGEST_CUT = 1 << 24, /* since one block may have to read the whole row */
    SLICE_ALIGNMENT = 128, /* in keys, so at least a cache line */
    LONGEST_TAGGED = INT32_MAX - RK_VECTOR_BYTES /* an entry's tag holds a position below 2^31 */
};

static const rk_cuda_tuning *const tuned = &rk_cuda_tuned;

static uint64_t most_results(const rankd_topk_args *args) {
    return rk_min(args->row_k ? args->width : rk_min(args->k, args->width), args->shape.longest);
}

static uint64_t row_bytes(const rankd_topk_args *args) {
    return rk_mul(args->shape.longest, rankd_dtype_bytes(args->dtype));
}

static uint32_t shortlist_capacity(const rankd_topk_args *args) {
    return RK_SHORTLIST_BYTES / rk_cuda_entry_bytes(args->dtype);
}

static uint32_t group_count(const rankd_topk_args *args) {
    uint64_t k = most_results(args);
    uint32_t groups = RK_SELECT_MIN_GROUPS;
    while (groups * 100 < k * tuned->groups_percent)
        groups *= 2;
    return groups;
}

static uint32_t quota(const rankd_topk_args *args) {
    uint64_t wanted = rk_round_up(most_results(args) * tuned->quota_percent / 100, RK_WARP);
    return (uint32_t)rk_min(rk_max(wanted, group_count(args)), RK_SELECT_THREADS);
}

/* How many blocks each row can use, with one block on each multiprocessor and no tiny slices. */
static uint32_t useful_blocks(uint64_t multiprocessors, const rankd_topk_args *args) {
    return (uint32_t)rk_min(multiprocessors / rk_max(args->shape.rows, 1),
                            row_bytes(args) / tuned->slice_bytes);
}

static uint32_t cluster_blocks(const rankd_gpu *gpu, const rankd_topk_args *args) {
    uint64_t usable = (uint64_t)gpu->multiprocessors * tuned->cluster_fill_percent / 100;
    uint64_t limit = rk_min(gpu->wide_clusters ? RK_CUDA_WIDE_CLUSTER : RK_CUDA_PORTABLE_CLUSTER,
                            shortlist_capacity(args) / quota(args));
    uint32_t blocks = 2;
    while (2 * (uint64_t)blocks <= rk_min(limit, useful_blocks(usable, args)))
        blocks *= 2;
    return blocks;
}

/* One block merges all the shortlists, so together they should be no longer than one slice. */
static uint32_t split_blocks(const rankd_gpu *gpu, const rankd_topk_args *args) {
    uint64_t list_bytes = (uint64_t)quota(args) * RK_VECTOR_BYTES; /* an entry is one load */
    uint32_t useful = useful_blocks((uint64_t)gpu->multiprocessors, args), blocks = 2;
    while (blocks < useful && blocks * list_bytes < row_bytes(args) / blocks)
        blocks++;
    return blocks;
}

static bool serves(int route, const rankd_gpu *gpu, const rankd_topk_args *args) {
    uint64_t most = most_results(args);
    if (route == RK_CUDA_TOPK_RADIX)
        return true;
    if (args->shape.longest > LONGEST_TAGGED && most)
        return false;
    if (route == RK_CUDA_TOPK_WARP)
        return !most || (most <= RK_WARP && args->shape.longest <= RK_WARP_LONGEST);
    if (route == RK_CUDA_TOPK_CLUSTER && gpu->architecture < RK_CUDA_FIRST_WITH_CLUSTERS)
        return false;
    if (args->shape.rows > INT32_MAX || args->shape.longest > LONGEST_TAGGED)
        return false;
    if (route == RK_CUDA_TOPK_BLOCK)
        return args->shape.longest <= LONGEST_CUT &&
               rk_cuda_plan_block(gpu, args, &(rk_cuda_topk_plan){.most = most});
    if (route == RK_CUDA_TOPK_SIEVE)
        return args->shape.longest <= LONGEST_CUT &&
               rk_cuda_plan_sieve(gpu, args, true, &(rk_cuda_topk_plan){.most = most});
    return route == RK_CUDA_TOPK_SIFT || most <= RK_SELECT_MAX_K;
}

/* The best of stream, cluster and split. The last takes a second launch, which pays only if the
 * slices would otherwise be long, and if it at least doubles the blocks. */
static int selection_route(const rankd_gpu *gpu, const rankd_topk_args *args) {
    if (useful_blocks((uint64_t)gpu->multiprocessors, args) < 2)
        return RK_CUDA_TOPK_STREAM;
    bool clusters = serves(RK_CUDA_TOPK_CLUSTER, gpu, args);
    uint32_t blocks = clusters ? cluster_blocks(gpu, args) : 1;
    if (split_blocks(gpu, args) >= 2 * blocks &&
        row_bytes(args) / blocks > tuned->split_slice_bytes)
        return RK_CUDA_TOPK_SPLIT;
    return clusters ? RK_CUDA_TOPK_CLUSTER : RK_CUDA_TOPK_STREAM;
}

/* Keys of 8 bits are mostly ties, which slow the sieve's guess down. Without clusters, only the
 * split route spreads a row over blocks. */
static bool suits_a_selection(const rankd_gpu *gpu, const rankd_topk_args *args) {
    const uint64_t most = most_results(args), longest = args->shape.longest;
    const int route = selection_route(gpu, args);
    if (longest <= tuned->block_longest / 2 ||
        (route == RK_CUDA_TOPK_STREAM && longest < most * tuned->select_keys_per_winner))
        return false;
    if (rankd_dtype_bytes(args->dtype) == 1 || row_bytes(args) > tuned->select_long_bytes ||
        (route == RK_CUDA_TOPK_SPLIT && gpu->architecture < RK_CUDA_FIRST_WITH_CLUSTERS))
        return most <= 2 * (uint64_t)tuned->select_most_k;
    return most <= tuned->select_most_k && args->ordering != RANKD_ORDERING_UNSORTED;
}

static bool suits_a_block(const rankd_gpu *gpu, const rankd_topk_args *args) {
    const bool is_batch = args->shape.rows > (uint64_t)gpu->multiprocessors;
    const uint64_t longest = is_batch ? tuned->block_batch_longest : tuned->block_longest;
    return rk_cuda_block_holds(args) &&
           args->shape.longest <= rk_max(longest, most_results(args) * tuned->block_share);
}

/* A quarter of the multiprocessors is as fast as several launches on all of them. */
static bool fills_gpu(const rankd_gpu *gpu, const rankd_topk_args *args, uint64_t blocks) {
    return 4 * args->shape.rows * blocks > (uint64_t)gpu->multiprocessors;
}

static bool suits_a_sieve(const rankd_gpu *gpu, const rankd_topk_args *args) {
    const uint64_t blocks = rk_cuda_sieve_blocks(gpu, args);
    return fills_gpu(gpu, args, blocks) ||
           row_bytes(args) / blocks <= tuned->sieve_longest_slice_bytes;
}

static int best_route(const rankd_gpu *gpu, const rankd_topk_args *args) {
    const bool selects = serves(RK_CUDA_TOPK_STREAM, gpu, args);
    const bool block_serves = serves(RK_CUDA_TOPK_BLOCK, gpu, args);
    if (serves(RK_CUDA_TOPK_WARP, gpu, args) &&
        most_results(args) * args->shape.longest <= tuned->warp_work)
        return RK_CUDA_TOPK_WARP;
    if (selects && suits_a_selection(gpu, args))
        return selection_route(gpu, args);
    if (block_serves && suits_a_block(gpu, args))
        return RK_CUDA_TOPK_BLOCK;
    if (serves(RK_CUDA_TOPK_SIEVE, gpu, args) && suits_a_sieve(gpu, args))
        return RK_CUDA_TOPK_SIEVE;
    if (selects)
        return selection_route(gpu, args);
    if (block_serves &&
        (fills_gpu(gpu, args, 1) || args->shape.longest <= 4 * (uint64_t)tuned->block_longest))
        return RK_CUDA_TOPK_BLOCK;
    if (serves(RK_CUDA_TOPK_SIFT, gpu, args) && rk_cuda_suits_sift(args, most_results(args)))
        return RK_CUDA_TOPK_SIFT;
    return RK_CUDA_TOPK_RADIX;
}

rk_cuda_topk_route rk_cuda_shared_topk_route(const rankd_gpu *gpu, const rankd_topk_args *args) {
    bool divisible = useful_blocks((uint64_t)gpu->multiprocessors, args) >= 2;
    return divisible && serves(RK_CUDA_TOPK_CLUSTER, gpu, args) ? RK_CUDA_TOPK_CLUSTER
                                                                : RK_CUDA_TOPK_STREAM;
}

/* A few rows leave most of the GPU idle, so sharing a launch is worth a slower route. */
static bool can_share(const rankd_gpu *gpu, const rankd_topk_args *args, rk_cuda_topk_route route) {
    if (route == RK_CUDA_TOPK_BLOCK || route == RK_CUDA_TOPK_SIEVE)
        return args->shape.rows <= (uint64_t)gpu->multiprocessors &&
               serves(RK_CUDA_TOPK_STREAM, gpu, args);
    return route == RK_CUDA_TOPK_STREAM || route == RK_CUDA_TOPK_CLUSTER;
}

static void plan_selection(const rankd_gpu *gpu, const rankd_topk_args *args,
                           rk_cuda_topk_plan *plan, rankd_plan *summary) {
    rk_selection *how = &plan->selection;
    how->groups = group_count(args);
    how->quota = how->share = quota(args);
    how->crowded = shortlist_capacity(args) * tuned->crowded_percent / 100;
    plan->blocks = 1;
    if (plan->route == RK_CUDA_TOPK_CLUSTER) {
        plan->blocks = cluster_blocks(gpu, args);
        /* Let each block send as much as the first block's inbox allows, which often saves a
         * trim. */
        how->share = (uint32_t)rk_min(shortlist_capacity(args) / plan->blocks, RK_SELECT_THREADS);
    }
    if (plan->route == RK_CUDA_TOPK_SPLIT) {
        plan->blocks = split_blocks(gpu, args);
        rk_cuda_reserve(summary, args->shape.rows * plan->blocks * how->share,
                        rk_cuda_entry_bytes(args->dtype));
    }
    /* Positions count from an aligned address, up to one vector before the row (see KeySource). */
    uint64_t positions = args->shape.longest + RK_VECTOR_BYTES;
    how->slice = (uint32_t)rk_round_up(rk_ceil_div(positions, plan->blocks), SLICE_ALIGNMENT);
    plan->deep = how->slice * rankd_dtype_bytes(args->dtype) >
                 (size_t)RK_SELECT_VECTORS * RK_SELECT_THREADS * RK_VECTOR_BYTES;
}

bool rk_cuda_plan_topk(const rankd_gpu *gpu, const rankd_topk_args *args, int route,
                       rk_cuda_topk_plan *plan, rankd_plan *summary) {
    if (route == RK_CUDA_BEST_ROUTE)
        route = best_route(gpu, args);
    static const rk_cuda_topk_route backed_up[] = {RK_CUDA_TOPK_STREAM, RK_CUDA_TOPK_CLUSTER,
                                                   RK_CUDA_TOPK_SPLIT, RK_CUDA_TOPK_SIEVE};
    bool fallback = route >= RK_CUDA_TOPK_STREAM_FALLBACK;
    *plan = (rk_cuda_topk_plan){
        .route =
            fallback ? backed_up[route - RK_CUDA_TOPK_STREAM_FALLBACK] : (rk_cuda_topk_route)route,
        .most = most_results(args),
        .starts_early = gpu->architecture >= RK_CUDA_FIRST_WITH_CLUSTERS,
    };
    if (!serves(plan->route, gpu, args))
        return false;
    if (plan->route > RK_CUDA_TOPK_SIEVE) {
        rk_cuda_plan_radix(gpu, args, plan, summary);
    } else if (plan->route == RK_CUDA_TOPK_SIEVE) {
        rk_cuda_plan_sieve(gpu, args, !fallback, plan);
    } else if (plan->route == RK_CUDA_TOPK_BLOCK) {
        rk_cuda_plan_block(gpu, args, plan);
    } else if (plan->route != RK_CUDA_TOPK_WARP) {
        plan_selection(gpu, args, plan, summary);
        plan->selection.bound_tiles = !fallback;
    }
    summary->route = rk_cuda_topk_routes[route];
    summary->reads_once = plan->route < RK_CUDA_TOPK_BLOCK ||
                          (plan->route == RK_CUDA_TOPK_BLOCK && rk_cuda_block_holds(args));
    plan->may_share = !fallback && can_share(gpu, args, plan->route);
    return true;
}
