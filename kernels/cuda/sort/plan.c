/* Choosing a sort's route and grids, and laying out its scratch. */
#include "kernels/cuda/plan.h"
#include "proto/ops/key_type.h"
#include "proto/ops/shape.h"

const char *const rk_cuda_sort_routes[RK_CUDA_SORT_ROUTES + 1] = {
    [RK_CUDA_SORT_WARP] = "warp",
    [RK_CUDA_SORT_BLOCK] = "block",
    [RK_CUDA_SORT_MIXED] = "mixed",
    [RK_CUDA_SORT_CLUSTER] = "cluster",
    [RK_CUDA_SORT_GRID] = "grid",
    [RK_CUDA_SORT_LEVELS] = "levels",
    [RK_CUDA_SORT_PASSES] = "passes",
    [RK_CUDA_SORT_LONG_PASSES] = "long-passes",
    [RK_CUDA_SORT_PASSES_FALLBACK] = "passes-fallback",
};

enum { WORD_BYTES = sizeof(uint32_t) };

static const rk_cuda_tuning *const tuned = &rk_cuda_tuned;

static uint64_t key_count(const rankd_shape *shape) {
    if (!shape->rows || !shape->longest)
        return 0;
    return shape->offsets ? shape->length : rk_mul(shape->rows, shape->length);
}

static uint32_t most_tile_keys(const rankd_sort_args *args) {
    return RK_SPLIT_TILE_BYTES / rk_max(rankd_dtype_bytes(args->dtype), WORD_BYTES);
}

static bool serves(int route, const rankd_gpu *gpu, const rankd_sort_args *args) {
    const rankd_shape *shape = &args->shape;
    switch (route) {
    case RK_CUDA_SORT_WARP:
        return shape->longest <= RK_WARP_SORT_KEYS;
    case RK_CUDA_SORT_BLOCK:
        return shape->longest <= RK_BLOCK_SORT_KEYS;
    case RK_CUDA_SORT_MIXED:
        return shape->offsets && shape->longest <= RK_BLOCK_SORT_KEYS;
    case RK_CUDA_SORT_CLUSTER:
        return gpu->architecture >= RK_CUDA_FIRST_WITH_CLUSTERS &&
               shape->longest > RK_WARP_SORT_KEYS;
    case RK_CUDA_SORT_GRID:
    case RK_CUDA_SORT_LEVELS:
        return shape->longest > RK_WARP_SORT_KEYS;
    default:
        return rk_cuda_passes_serve(gpu, args, route);
    }
}

static int best_route(const rankd_gpu *gpu, const rankd_sort_args *args) {
    const rankd_shape *shape = &args->shape;
    if (serves(RK_CUDA_SORT_WARP, gpu, args))
        return RK_CUDA_SORT_WARP;
    if (serves(RK_CUDA_SORT_MIXED, gpu, args) &&
        shape->rows > (uint64_t)gpu->multiprocessors * tuned->sort_mixed_rows)
        return RK_CUDA_SORT_MIXED;
    if (serves(RK_CUDA_SORT_BLOCK, gpu, args))
        return RK_CUDA_SORT_BLOCK;
    const bool is_bare = !rk_cuda_has_payload(args);
    if (serves(RK_CUDA_SORT_LONG_PASSES, gpu, args) &&
        shape->length >= (is_bare ? tuned->sort_long_bare_keys : tuned->sort_long_pass_keys))
        return RK_CUDA_SORT_LONG_PASSES;
    if (serves(RK_CUDA_SORT_PASSES, gpu, args))
        return RK_CUDA_SORT_PASSES;
    if (serves(RK_CUDA_SORT_CLUSTER, gpu, args) && key_count(shape) <= tuned->sort_cluster_keys)
        return RK_CUDA_SORT_CLUSTER;
    return key_count(shape) <= tuned->sort_grid_keys ? RK_CUDA_SORT_GRID : RK_CUDA_SORT_LEVELS;
}

static uint32_t at_most(uint64_t count, const rankd_gpu *gpu, uint32_t each_multiprocessor) {
    return (uint32_t)rk_min(count, (uint64_t)gpu->multiprocessors * each_multiprocessor);
}

static void plan_splitting(const rankd_gpu *gpu, const rankd_sort_args *args,
                           rk_cuda_sort_plan *plan) {
    const rankd_shape *shape = &args->shape;
    uint64_t keys = key_count(shape), multiprocessors = (uint64_t)gpu->multiprocessors;
    uint32_t cluster = gpu->wide_clusters ? RK_CUDA_WIDE_CLUSTER : RK_CUDA_PORTABLE_CLUSTER;
    uint64_t spread =
        plan->route == RK_CUDA_SORT_CLUSTER ? rk_min(cluster, multiprocessors) : multiprocessors;
    plan->tile_keys = most_tile_keys(args);
    while (plan->tile_keys > rk_max(tuned->sort_least_tile_keys, 1) &&
           keys <= spread * plan->tile_keys / 2)
        plan->tile_keys /= 2;

    uint32_t key_bytes = (uint32_t)rankd_dtype_bytes(args->dtype);
    plan->levels = key_bytes >= WORD_BYTES ? key_bytes + RK_SPLIT_SPARE_LEVELS : key_bytes;

    /* Upper bounds on the lists. Each part may end in a short tile. A bucket and its sibling group
     * together overflowed a block or held a pivot, so there are at most twice `long_parts` such
     * pairs for each bit of each level. */
    uint64_t long_parts = keys / RK_BLOCK_SORT_KEYS;
    uint64_t parts = shape->offsets ? long_parts : rk_max(long_parts, shape->rows);
    uint64_t tiles = rk_add(keys / most_tile_keys(args) + 2 * multiprocessors, parts);
    plan->most_tiles = (uint32_t)rk_min(tiles, INT32_MAX);
    uint64_t buckets =
        plan->most_buckets + (2 * long_parts * (plan->levels + 1) + parts) * RK_DIGIT_BITS;
    plan->most_buckets = (uint32_t)rk_min(buckets, UINT32_MAX);

    uint64_t useful = keys / plan->tile_keys + rk_min(parts, keys / plan->tile_keys / 2) + 1;
    plan->joint_blocks = plan->route == RK_CUDA_SORT_CLUSTER ? cluster : at_most(useful, gpu, 1);
    if (plan->route == RK_CUDA_SORT_LEVELS) {
        plan->split_blocks = at_most(useful, gpu, tuned->sort_split_blocks);
        plan->separate_levels =
            key_bytes > WORD_BYTES ? tuned->sort_wide_levels : tuned->sort_narrow_levels;
    }
}

/* One block does the counting sort of a whole part, so parts are limited to a fraction of a
 * multiprocessor's share of the keys. */
static void plan_counting(const rankd_gpu *gpu, const rankd_sort_args *args,
                          rk_cuda_sort_plan *plan) {
    if (!rk_cuda_sorts_densely(gpu) || 8 * rankd_dtype_bytes(args->dtype) <= RK_DENSE_BITS ||
        !args->out_keys || rk_cuda_has_payload(args))
        return;
    plan->dense_blocks = (uint32_t)gpu->multiprocessors;
    uint64_t keys = key_count(&args->shape) / plan->dense_blocks / tuned->sort_dense_share;
    plan->dense_keys = (uint32_t)rk_min(rk_max(keys, 1 << RK_DENSE_BITS), INT32_MAX);
}

static bool wants_table(const rankd_sort_args *args, const rk_cuda_sort_plan *plan) {
    size_t key_bytes = rankd_dtype_bytes(args->dtype);
    /* Bare 32-bit keys get here only if there are so many that two plain levels leave them dense.
     */
    bool is_dense = plan->dense_keys && key_bytes == WORD_BYTES;
    return args->shape.rows == 1 && !args->shape.offsets && key_bytes >= WORD_BYTES && !is_dense;
}

/* The scratch is laid out twice: with `base` NULL to measure it, and again to use it. */
typedef struct layout {
    char *base;
    rankd_plan *taken;
} layout;

static void *take(layout scratch, uint64_t count, uint64_t item_bytes) {
    uint64_t at = rk_cuda_reserve(scratch.taken, count, item_bytes);
    return scratch.base ? scratch.base + at : NULL;
}

/* Adds the planes of an array, which has the same form on every side. */
static void add_array(rk_sort_job *job, const void *input, void *output, uint32_t bytes,
                      uint64_t spare, layout scratch) {
    char *sides[RK_SIDES] = {[RK_INPUT_SIDE] = (char *)input, [RK_OUTPUT_SIDE] = output};
    for (uint32_t side = RK_PING; side <= RK_PONG && side < job->levels; side++)
        sides[side] = take(scratch, spare, bytes);
    for (uint32_t at = 0; at < bytes; at += WORD_BYTES, job->plane_count++)
        for (int side = 0; side < RK_SIDES; side++)
            job->planes[job->plane_count][side] = (rk_words){
                sides[side] ? sides[side] + at : NULL, (uint32_t)rk_min(bytes, WORD_BYTES), bytes};
}

static void add_indices(rk_sort_job *job, const rankd_sort_args *args, uint64_t spare,
                        layout scratch) {
    uint32_t first = job->plane_count, out_bytes = (uint32_t)rankd_dtype_bytes(args->index_type);
    bool wide = args->shape.longest > UINT32_MAX;
    add_array(job, NULL, args->out_indices, wide ? 2 * WORD_BYTES : WORD_BYTES, spare, scratch);
    for (uint32_t plane = first; plane < job->plane_count; plane++)
        job->planes[plane][RK_INPUT_SIDE].stride = plane - first;
    if (!wide)
        job->planes[first][RK_OUTPUT_SIDE] = (rk_words){args->out_indices, out_bytes, out_bytes};
}

static rk_sort_job lay_out(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                           layout scratch) {
    uint32_t key_bytes = (uint32_t)rankd_dtype_bytes(args->dtype);
    rk_sort_job job = {
        .rows = rk_cuda_rows(&args->shape),
        .order = rk_key_order_of(args->dtype, args->descending),
        .tile_keys = plan->tile_keys,
        .in_place = rk_cuda_sorts_in_place(args),
        .most_tiles = plan->most_tiles,
        .most_buckets = plan->most_buckets,
        .dense_keys = plan->dense_keys,
    };
    if (plan->most_buckets) {
        job.lengths = take(scratch, 1, sizeof *job.lengths);
        job.buckets = take(scratch, plan->most_buckets, sizeof *job.buckets);
    }
    if (plan->levels) {
        /* The last level writes the outputs, so in place it cannot also be the first. */
        job.levels = (uint32_t)rk_max(plan->levels, job.in_place ? 2 : 1);
        job.parts = take(scratch, plan->most_tiles, 2 * sizeof *job.parts);
        job.digits = take(scratch, plan->most_tiles, RK_DIGITS_BYTES);
        job.table = plan->has_table ? take(scratch, RK_TABLE_CELLS + 1, sizeof *job.table) : NULL;
        job.tile_counts = take(scratch, plan->most_tiles, RK_DIGITS * sizeof *job.tile_counts);
        job.chunk_counts = take(scratch, rk_min(plan->most_tiles, RK_SPLIT_MOST_CHUNKS),
                                RK_DIGITS * sizeof *job.chunk_counts);
    }
    if (plan->dense_keys) {
        job.most_dense = (uint32_t)rk_min(key_count(&args->shape) / RK_BLOCK_SORT_KEYS, INT32_MAX);
        job.dense = take(scratch, job.most_dense, sizeof *job.dense);
    }
    uint64_t spare = rk_shape_span(&args->shape);
    add_array(&job, args->keys, args->out_keys, key_bytes, spare, scratch);
    if (args->out_values)
        add_array(&job, args->values, args->out_values, args->value_bytes, spare, scratch);
    if (args->out_indices)
        add_indices(&job, args, spare, scratch);
    return job;
}

rk_sort_job rk_cuda_sort_job(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                             char *scratch) {
    return lay_out(plan, args, (layout){scratch, &(rankd_plan){.scratch_bytes = plan->scratch_at}});
}

bool rk_cuda_plan_sort(const rankd_gpu *gpu, const rankd_sort_args *args, int route,
                       rk_cuda_sort_plan *plan, rankd_plan *summary) {
    const rankd_shape *shape = &args->shape;
    if (route == RK_CUDA_BEST_ROUTE)
        route = best_route(gpu, args);
    if (!serves(route, gpu, args))
        return false;
    *plan = (rk_cuda_sort_plan){.route = route,
                                .starts_early = gpu->architecture >= RK_CUDA_FIRST_WITH_CLUSTERS,
                                .scratch_at = summary->scratch_bytes};
    summary->route = rk_cuda_sort_routes[route];
    summary->reads_once = route < RK_CUDA_SORT_CLUSTER;
    if (route >= RK_CUDA_SORT_PASSES) {
        plan->passes = (rk_cuda_passes_plan){0};
        rk_cuda_plan_passes(gpu, args, plan->route, &plan->passes, summary);
        return true;
    }
    uint64_t keys = key_count(shape);
    if (!keys)
        return true;
    if (route == RK_CUDA_SORT_WARP || (route != RK_CUDA_SORT_BLOCK && shape->offsets))
        plan->warp_blocks = at_most(shape->rows, gpu, tuned->sort_warp_blocks);
    if (route == RK_CUDA_SORT_BLOCK)
        plan->block_blocks = at_most(shape->rows, gpu, tuned->sort_bucket_blocks);
    if (route > RK_CUDA_SORT_BLOCK) {
        uint64_t rows = rk_min(shape->rows, keys / RK_WARP_SORT_KEYS + 1); /* too long for a warp */
        plan->most_buckets = (uint32_t)rk_min(rows, UINT32_MAX);
        plan->block_blocks =
            at_most(rows + keys / (RK_BLOCK_SORT_KEYS / 2), gpu, tuned->sort_bucket_blocks);
    }
    if (route >= RK_CUDA_SORT_CLUSTER)
        plan_splitting(gpu, args, plan);
    if (route == RK_CUDA_SORT_LEVELS) {
        plan_counting(gpu, args, plan);
        plan->has_table = wants_table(args, plan);
    }
    lay_out(plan, args, (layout){NULL, summary});
    return true;
}
