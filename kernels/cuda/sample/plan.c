/* Choosing how many blocks sample each row, and whether they stream it or tile it. */
#include "kernels/cuda/sample/plan.h"

const char *const rk_cuda_sample_routes[RK_CUDA_SAMPLE_ROUTES + 1] = {
    [RK_CUDA_SAMPLE_BLOCK] = "block",
    [RK_CUDA_SAMPLE_CLUSTER] = "cluster",
    [RK_CUDA_SAMPLE_STREAM] = "stream",
    [RK_CUDA_SAMPLE_BLOCK_FALLBACK] = "block-fallback",
    [RK_CUDA_SAMPLE_CLUSTER_FALLBACK] = "cluster-fallback",
};

enum {
    RESERVED_BYTES = 1024, /* of shared memory, that CUDA takes for each block */
    TILE_ALIGNMENT = 8,    /* in quads: a cache line of f32 */
    FALLBACK_STAGES = 3,
};

uint64_t rk_cuda_tile_room(const rankd_gpu *gpu, uint64_t resident_blocks) {
    uint64_t bytes = ((uint64_t)gpu->shared_bytes + RESERVED_BYTES) / resident_blocks;
    uint64_t quads = (bytes - RESERVED_BYTES - RK_TILE_FIXED_BYTES) / RK_VECTOR_BYTES;
    uint64_t job_quads =
        rk_round_up(rk_ceil_div(sizeof(rk_sample_job), RK_VECTOR_BYTES), TILE_ALIGNMENT);
    return rk_min(quads / RK_TILE_STEP * RK_TILE_STEP, RK_TILE_QUADS) - job_quads;
}

/* Enough to hold the row, and more while multiprocessors would stand idle. */
static uint64_t best_blocks(const rankd_gpu *gpu, uint64_t rows, uint64_t quads) {
    if (gpu->architecture < RK_CUDA_FIRST_WITH_CLUSTERS)
        return 1;
    uint64_t needed = rk_ceil_div(quads, rk_cuda_tile_room(gpu, RK_TILE_RESIDENT_BLOCKS));
    uint64_t useful = rk_min((uint64_t)gpu->multiprocessors / rk_max(rows, 1),
                             quads / rk_cuda_tuned.least_tile_quads);
    if (rows > rk_cuda_tuned.most_wide_teams)
        useful = rk_min(useful, RK_CUDA_PORTABLE_CLUSTER);
    return rk_min(rk_max(needed, useful),
                  gpu->wide_clusters ? RK_CUDA_WIDE_CLUSTER : RK_CUDA_PORTABLE_CLUSTER);
}

rankd_topk_args rk_cuda_listing(const rankd_sample_args *args, const void *ranks, void *ids) {
    uint64_t vocabulary = args->shape.length;
    return (rankd_topk_args){
        .shape = {RANKD_LAYOUT_ROWS, rk_cuda_sampled_rows(args), vocabulary, vocabulary, NULL,
                  vocabulary},
        .dtype = RANKD_U32,
        .index_type = RANKD_I32,
        .ordering = RANKD_ORDERING_STABLE_SORTED,
        .k = args->top_n,
        .width = args->top_n,
        .keys = ranks,
        .out_indices = ids,
    };
}

static void plan_long_list(const rankd_gpu *gpu, const rankd_sample_args *args,
                           rk_cuda_sample_plan *plan, rankd_plan *summary) {
    /* The top-k expects the start of its scratch to be its own. */
    char not_null = 0;
    rankd_topk_args listing = rk_cuda_listing(args, &not_null, &not_null);
    rk_cuda_plan_topk(gpu, &listing, RK_CUDA_BEST_ROUTE, &plan->listing, summary);
    uint64_t rows = listing.shape.rows, tokens = rk_mul(rows, args->shape.length);
    plan->ranks_at = rk_cuda_reserve(summary, tokens, sizeof(rk_u32));
    plan->logprobs_at = rk_cuda_reserve(summary, tokens, sizeof(float));
    plan->ids_at = rk_cuda_reserve(summary, rk_mul(rows, args->top_n), sizeof(int));
}

static void plan_tiles(const rankd_gpu *gpu, uint64_t quads, uint64_t blocks, bool fallback,
                       rk_cuda_sample_plan *plan) {
    uint64_t share = rk_ceil_div(quads, blocks), stages = fallback ? FALLBACK_STAGES : 1;
    if (share > rk_cuda_tile_room(gpu, 1)) /* then one block's loads should cover another's work */
        stages =
            rk_max(stages, rk_ceil_div(share, rk_cuda_tile_room(gpu, RK_TILE_RESIDENT_BLOCKS)));
    uint64_t tile = rk_round_up(rk_ceil_div(share, stages), TILE_ALIGNMENT);
    plan->blocks = (uint32_t)blocks;
    plan->tiling = (rk_tiling){(rk_u32)tile, (rk_u32)stages, !fallback};
}

static uint64_t logit_bytes(const rk_sample_job *job) {
    return job->type == RK_LOGITS_F32 ? sizeof(float) : sizeof(uint16_t);
}

/* A row that is not aligned may begin anywhere in its first octet. */
static uint64_t row_chunks(uint64_t vocabulary, bool aligned) {
    return rk_ceil_div(vocabulary + (aligned ? 0 : RK_OCTET - 1), RK_CHUNK);
}

/* So many streaming blocks are enough to keep the memory busy. */
static uint64_t enough_blocks(const rankd_gpu *gpu) {
    return (uint64_t)gpu->multiprocessors * rk_cuda_tuned.stream_fill_percent / 100;
}

/* The blocks that should stream each row, or 0 if the job cannot be streamed. All teams should run
 * at once, since the steps after a row's loads leave its blocks' share of the bandwidth unused. */
static uint64_t stream_blocks(const rankd_gpu *gpu, const rk_sample_job *job, uint64_t rows) {
    const uint64_t largest =
        gpu->architecture < RK_CUDA_FIRST_WITH_CLUSTERS ? 1 : RK_CUDA_PORTABLE_CLUSTER;
    const uint64_t needed = rk_ceil_div(row_chunks(job->vocabulary, false), RK_STREAM_CHUNKS);
    if (job->has_lists || job->shows_survivors || job->top_n > RK_STREAM_MOST || needed > largest ||
        !rows || rows > INT32_MAX)
        return 0;
    const bool pairs_fit = 2 * rows <= (uint64_t)gpu->multiprocessors * RK_STREAM_RESIDENT_BLOCKS;
    const uint64_t most = rk_min(job->vocabulary / rk_cuda_tuned.stream_slice_tokens, largest);
    const uint64_t wanted = rk_max(enough_blocks(gpu) / rows, pairs_fit ? 2 : 1);
    const uint64_t useful = rk_max(rk_min(wanted, most), 1);
    /* A block more is worth having only if it saves each of the others a batch of loads. */
    const uint64_t batches = rk_ceil_div(job->vocabulary * logit_bytes(job), RK_BATCH_BYTES);
    return rk_max(needed, rk_ceil_div(batches, rk_ceil_div(batches, useful)));
}

/* How many teams with tiles the GPU would run at once, if they packed perfectly. */
static uint64_t resident_teams(const rankd_gpu *gpu, const rk_cuda_sample_plan *plan) {
    uint64_t tiles = RK_TILE_RESIDENT_BLOCKS - (plan->tiling.stages > 1);
    while (tiles > 1 && plan->tiling.quads > rk_cuda_tile_room(gpu, tiles))
        tiles--;
    return rk_max((uint64_t)gpu->multiprocessors * tiles / plan->blocks, 1);
}

/* Streaming pays for its second launch once tiles would take more than one wave, or more than one
 * stage with no larger a team. */
static bool should_stream(const rankd_gpu *gpu, const rk_cuda_sample_plan *plan, uint64_t rows,
                          const rk_sample_job *job, uint64_t streaming_blocks) {
    const rk_cuda_tuning *tuned = &rk_cuda_tuned;
    const bool is_narrow = job->type != RK_LOGITS_F32 && plan->blocks >= RK_CUDA_PORTABLE_CLUSTER;
    const uint64_t percent = plan->blocks <= tuned->most_packed_blocks ? 100
                             : is_narrow ? tuned->stream_narrow_wave_percent
                                         : tuned->stream_wave_percent;
    return streaming_blocks && job->vocabulary >= tuned->stream_least_vocabulary &&
           (rows * 100 > resident_teams(gpu, plan) * percent ||
            (plan->tiling.stages > 1 && streaming_blocks >= plan->blocks));
}

bool rk_cuda_plan_sample(const rankd_gpu *gpu, const rankd_sample_args *args, int route,
                         rk_cuda_sample_plan *plan, rankd_plan *summary) {
    const bool has_clusters = gpu->architecture >= RK_CUDA_FIRST_WITH_CLUSTERS;
    const rk_sample_job job = rk_cuda_sample_job(args, 0);
    const uint64_t rows = rk_cuda_sampled_rows(args), vocabulary = args->shape.length;
    *plan = (rk_cuda_sample_plan){
        .route = route, .verifies = job.verifies, .starts_early = has_clusters};
    /* A row may begin anywhere in its first quad. */
    const uint64_t quads = rk_ceil_div(vocabulary + RK_QUAD - 1, RK_QUAD);
    const uint64_t streaming = stream_blocks(gpu, &job, rows);
    uint64_t blocks = best_blocks(gpu, rows, quads);

    if (route == RK_CUDA_BEST_ROUTE) {
        plan_tiles(gpu, quads, blocks, false, plan);
        route = should_stream(gpu, plan, rows, &job, streaming) ? RK_CUDA_SAMPLE_STREAM
                : blocks > 1                                    ? RK_CUDA_SAMPLE_CLUSTER
                                                                : RK_CUDA_SAMPLE_BLOCK;
    }
    bool clustered = route == RK_CUDA_SAMPLE_CLUSTER || route == RK_CUDA_SAMPLE_CLUSTER_FALLBACK;
    if ((clustered && !has_clusters) || (route == RK_CUDA_SAMPLE_STREAM && !streaming))
        return false;
    if (route != RK_CUDA_SAMPLE_STREAM)
        blocks = clustered ? rk_max(blocks, 2) : 1;
    plan_tiles(gpu, quads, blocks, route >= RK_CUDA_SAMPLE_BLOCK_FALLBACK, plan);

    if (rows && args->top_n > RK_SHORT_TOP_N)
        plan_long_list(gpu, args, plan, summary);
    if (route == RK_CUDA_SAMPLE_STREAM) {
        plan->stream.blocks = (uint32_t)streaming;
        plan->looks_ahead = rows * streaming <= enough_blocks(gpu);
        plan->stream.teams = (uint32_t)rk_min(
            rows, rk_max(resident_teams(gpu, plan) * rk_cuda_tuned.left_over_percent / 100, 1));
        plan->stream.marks = gpu->marks;
        plan->stream.left_over_at = rk_cuda_reserve(summary, sizeof(rk_u32) + rows, 1);
    }
    summary->route = rk_cuda_sample_routes[route];
    summary->reads_once =
        plan->tiling.stages == 1 && !(job.shows_logprobs && (job.edited || plan->stream.blocks));
    return true;
}

rk_slicing rk_cuda_slicing(const rk_cuda_sample_plan *plan, const rk_sample_job *job) {
    const uint64_t octet_bytes = RK_OCTET * logit_bytes(job);
    const bool aligned = ((uintptr_t)job->logits | job->row_bytes) % octet_bytes == 0;
    return (rk_slicing){
        (rk_u32)rk_ceil_div(row_chunks(job->vocabulary, aligned), plan->stream.blocks),
        plan->looks_ahead};
}
