/* What the sampler's planner tells its launcher, beyond the plan itself. */
#ifndef RK_CUDA_SAMPLE_PLAN_H
#define RK_CUDA_SAMPLE_PLAN_H

#include "kernels/cuda/plan.h"
#include "kernels/cuda/sample/job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The sampling kernels' argument. `on_host` is as in rk_cuda_sharer. */
rk_sample_job rk_cuda_sample_job(const rankd_sample_args *args, rk_array_set on_host);

/* How a job that the plan streams is sliced, which depends on where its rows lie. */
rk_slicing rk_cuda_slicing(const rk_cuda_sample_plan *plan, const rk_sample_job *job);

/* The kernels that a job needs. A plan cannot know its parameters, but a launch may know some. */
typedef struct rk_cuda_sample_steps {
    bool streams, tiles;
} rk_cuda_sample_steps;

/* It also tells the job where to leave its marks, if the next forecast will need them. */
rk_cuda_sample_steps rk_cuda_forecast(const rk_cuda_sample_plan *plan,
                                      const rankd_sample_args *args, rk_array_set on_host,
                                      rk_sample_job *job);

/* The dynamic shared memory of a block that streams so many chunks. Its slice may touch one more
 * group than that. */
static inline size_t rk_cuda_slice_bytes(rk_u32 chunks) {
    return RK_CHUNKS_FIXED_BYTES + (size_t)rk_slice_room(chunks) * RK_CHUNK_BYTES + sizeof(rk_u16);
}

/* The dynamic shared memory of a block that has a tile, and room for a job after it. */
static inline size_t rk_cuda_tile_bytes(uint64_t quads) {
    return rk_round_up(quads + rk_ceil_div(sizeof(rk_sample_job), RK_VECTOR_BYTES), RK_TILE_STEP) *
           RK_VECTOR_BYTES;
}

/* The longest tile that lets so many blocks share a multiprocessor. */
uint64_t rk_cuda_tile_room(const rankd_gpu *gpu, uint64_t resident_blocks);

/* The rows of the sampler's grid: one for each node of each request. */
static inline uint64_t rk_cuda_sampled_rows(const rankd_sample_args *args) {
    const rankd_drafts *drafts = &args->drafts;
    return drafts->requests ? rk_mul(drafts->requests, drafts->tokens.width + 1) : args->shape.rows;
}

/* The top-k that finds a top n past RK_SHORT_TOP_N. */
rankd_topk_args rk_cuda_listing(const rankd_sample_args *args, const void *ranks, void *ids);

#ifdef __cplusplus
}
#endif
#endif
