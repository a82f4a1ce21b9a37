/* Planning and launching any operation: each goes to its own planner and launcher. */
#include "kernels/cuda/host_values.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/sample/plan.h"
#include "proto/base/error.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* What a rankd_plan keeps in its reserved words. */
typedef struct details {
    rk_opcode code;
    bool scratch_is_optional;
    union {
        rk_cuda_sort_plan sort;
        rk_cuda_topk_plan topk;
        rk_cuda_sample_plan sample;
    };
} details;

static_assert(sizeof(details) <= sizeof((rankd_plan){0}.reserved), "the details fit in a plan");

static_assert((int)RK_CUDA_MOST_SHARERS == (int)RK_MOST_JOBS &&
                  RK_MOST_JOBS * sizeof(rk_sample_job) <= RK_CUDA_SHARING_TABLE_BYTES,
              "the sharers fit in a table");

enum { MOST_SHARED_ROWS = INT32_MAX / RK_MOST_JOBS }; /* per job, so that a grid holds all */

static details details_of(const rankd_plan *plan) {
    details planned;
    memcpy(&planned, plan->reserved, sizeof planned);
    return planned;
}

/* Job i has the rows of a shared grid up to ends[i]. */
static rk_job_table lay_out(const rk_cuda_sharer *sharers, size_t count, const void *jobs,
                            uint64_t (*rows_of)(const rk_args *args)) {
    rk_job_table table = {.jobs = jobs};
    memset(table.ends, 0xff, sizeof table.ends);
    for (size_t i = 0; i < count; i++)
        table.ends[i] = (i ? table.ends[i - 1] : 0) + (uint32_t)rows_of(sharers[i].args);
    return table;
}

static uint64_t topk_rows(const rk_args *args) {
    return args->topk.shape.rows;
}

static uint64_t sampled_rows(const rk_args *args) {
    return rk_cuda_sampled_rows(&args->sample);
}

static bool plan_sort(const rankd_gpu *gpu, const rk_args *args, int route, details *planned,
                      rankd_plan *plan) {
    return rk_cuda_plan_sort(gpu, &args->sort, route, &planned->sort, plan);
}

static cudaError_t launch_sort(const details *planned, const rk_args *args, rk_array_set on_host,
                               void *scratch, cudaStream_t stream) {
    (void)on_host;
    return rk_cuda_launch_sort(&planned->sort, &args->sort, scratch, stream);
}

static bool plan_topk(const rankd_gpu *gpu, const rk_args *args, int route, details *planned,
                      rankd_plan *plan) {
    return rk_cuda_plan_topk(gpu, &args->topk, route, &planned->topk, plan);
}

static cudaError_t launch_topk(const details *planned, const rk_args *args, rk_array_set on_host,
                               void *scratch, cudaStream_t stream) {
    (void)on_host;
    return rk_cuda_launch_topk(&planned->topk, &args->topk, scratch, stream);
}

/* A selection's plan depends only on what is in this key, and on the number of rows. */
static uint64_t topk_key(const details *planned, const rk_args *args) {
    const rk_cuda_topk_plan *plan = &planned->topk;
    if (!plan->may_share)
        return 0;
    return args->topk.shape.longest << 24 | plan->most << 8 | rankd_dtype_bytes(args->topk.dtype);
}

static cudaError_t share_topk(const rankd_gpu *gpu, const rk_cuda_sharer *sharers, size_t count,
                              void *memory, cudaStream_t stream) {
    rk_cuda_topk_plan plan = details_of(sharers->plan).topk;
    rankd_topk_args all = sharers->args->topk;
    if (count == 1)
        return rk_cuda_launch_topk(&plan, &all, NULL, stream);
    rk_topk_job *jobs = memory;
    for (size_t i = 0; i < count; i++)
        jobs[i] = rk_cuda_topk_job(&plan, &sharers[i].args->topk);
    rk_job_table table = lay_out(sharers, count, jobs, topk_rows);
    all.shape.rows = table.ends[count - 1];
    rk_cuda_plan_topk(gpu, &all, rk_cuda_shared_topk_route(gpu, &all), &plan, &(rankd_plan){0});
    return rk_cuda_launch_topks(&plan, (uint32_t)rankd_dtype_bytes(all.dtype), &table,
                                table.ends[count - 1], stream);
}

static bool plan_sample(const rankd_gpu *gpu, const rk_args *args, int route, details *planned,
                        rankd_plan *plan) {
    bool serves = rk_cuda_plan_sample(gpu, &args->sample, route, &planned->sample, plan);
    planned->scratch_is_optional = !planned->sample.ids_at; /* it then uses tiles alone */
    return serves;
}

static cudaError_t launch_sample(const details *planned, const rk_args *args, rk_array_set on_host,
                                 void *scratch, cudaStream_t stream) {
    return rk_cuda_launch_sample(&planned->sample, &args->sample, on_host, scratch, stream);
}

/* A tiling depends only on what is in this key, and on the number of rows. */
static uint64_t sample_key(const details *planned, const rk_args *args) {
    if (sampled_rows(args) > MOST_SHARED_ROWS)
        return 0;
    return args->sample.shape.length << 8 | (uint8_t)planned->sample.route;
}

static cudaError_t share_sample(const rankd_gpu *gpu, const rk_cuda_sharer *sharers, size_t count,
                                void *memory, cudaStream_t stream) {
    rk_cuda_sample_plan plan = details_of(sharers->plan).sample;
    if (count == 1) /* a lone job is passed in the kernel's arguments */
        return rk_cuda_launch_sample(&plan, &sharers->args->sample, sharers->on_host, NULL, stream);
    rk_sample_job *jobs = memory;
    for (size_t i = 0; i < count; i++)
        jobs[i] = rk_cuda_sample_job(&sharers[i].args->sample, sharers[i].on_host);
    rk_job_table table = lay_out(sharers, count, jobs, sampled_rows);
    rankd_sample_args all = sharers->args->sample;
    all.shape.rows = table.ends[count - 1];
    all.drafts =
        (rankd_drafts){.requests = plan.verifies ? all.shape.rows : 0};  /* of one node each */
    rk_cuda_plan_sample(gpu, &all, plan.route, &plan, &(rankd_plan){0}); /* for its tiles */
    return rk_cuda_launch_samples(&plan, &table, table.ends[count - 1], stream);
}

static const struct {
    const char *const *routes;
    bool (*plan)(const rankd_gpu *gpu, const rk_args *args, int route, details *planned,
                 rankd_plan *plan);
    cudaError_t (*launch)(const details *planned, const rk_args *args, rk_array_set on_host,
                          void *scratch, cudaStream_t stream);
    /* NULL for an operation whose jobs never share a launch. A key is below 2^56. */
    uint64_t (*share_key)(const details *planned, const rk_args *args);
    cudaError_t (*share)(const rankd_gpu *gpu, const rk_cuda_sharer *sharers, size_t count,
                         void *memory, cudaStream_t stream);
} operations[RK_OP_COUNT] = {
    [RK_OP_SORT] = {rk_cuda_sort_routes, plan_sort, launch_sort, NULL, NULL},
    [RK_OP_TOPK] = {rk_cuda_topk_routes, plan_topk, launch_topk, topk_key, share_topk},
    [RK_OP_SAMPLE] = {rk_cuda_sample_routes, plan_sample, launch_sample, sample_key, share_sample},
    [RK_OP_VERIFY] = {rk_cuda_sample_routes, plan_sample, launch_sample, sample_key, share_sample},
};

const char *const *rk_cuda_routes(rk_opcode code) {
    return operations[code].routes;
}

rankd_status rk_cuda_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                          const char *route, rankd_plan *plan, rankd_error *error) {
    int chosen = RK_CUDA_BEST_ROUTE;
    const char *const *names = rk_cuda_routes(code);
    if (!names)
        return rk_fail(error, RANKD_UNSUPPORTED, "these kernels do only sort, top-k and sampling");
    for (int i = 0; route && names[i]; i++)
        if (strcmp(names[i], route) == 0)
            chosen = i;
    if (route && chosen == RK_CUDA_BEST_ROUTE)
        return rk_fail(error, RANKD_UNSUPPORTED, "the CUDA engine has no route \"%s\"", route);

    *plan = (rankd_plan){0};
    details planned = {.code = code};
    if (!operations[code].plan(gpu, args, chosen, &planned, plan))
        return rk_fail(error, RANKD_UNSUPPORTED,
                       "route \"%s\" cannot serve these arguments on sm_%d; name no route", route,
                       gpu->architecture);
    if (plan->scratch_bytes == RK_SIZE_OVERFLOW)
        return rk_fail(error, RANKD_TOO_LARGE,
                       "%" PRIu64 " rows of up to %" PRIu64 " keys need over 2^64 bytes of scratch",
                       args->any.shape.rows, args->any.shape.longest);
    memcpy(plan->reserved, &planned, sizeof planned);
    return RANKD_OK;
}

static rankd_status launch_status(cudaError_t failure, const rankd_plan *plan, rankd_error *error) {
    if (!failure)
        return RANKD_OK;
    return rk_fail(error,
                   failure == cudaErrorMemoryAllocation ? RANKD_OUT_OF_MEMORY : RANKD_DEVICE_FAULT,
                   "launching route \"%s\" failed: %s", plan->route, cudaGetErrorString(failure));
}

rankd_status rk_cuda_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                            void *scratch, struct CUstream_st *stream, rankd_error *error) {
    return rk_cuda_launch_with_values(plan, code, args, 0, scratch, stream, error);
}

rankd_status rk_cuda_launch_with_values(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                                        rk_array_set on_host, void *scratch,
                                        struct CUstream_st *stream, rankd_error *error) {
    details planned = details_of(plan);
    if (!plan->route || planned.code != code)
        return rk_invalid(error, "the plan was not made for this operation");
    if (plan->scratch_bytes &&
        (scratch ? (uintptr_t)scratch % RK_CUDA_SCRATCH_ALIGNMENT : !planned.scratch_is_optional))
        return rk_invalid(error, "scratch is %p; the plan needs %" PRIu64 " bytes aligned to %d",
                          scratch, plan->scratch_bytes, RK_CUDA_SCRATCH_ALIGNMENT);
    return launch_status(operations[code].launch(&planned, args, on_host, scratch, stream), plan,
                         error);
}

uint64_t rk_cuda_share_key(const rankd_plan *plan, rk_opcode code, const rk_args *args) {
    uint64_t rows = args->any.shape.rows;
    if (!operations[code].share_key || plan->scratch_bytes || !rows || rows > MOST_SHARED_ROWS)
        return 0;
    details planned = details_of(plan);
    uint64_t key = operations[code].share_key(&planned, args);
    return key ? key << 8 | code : 0;
}

rankd_status rk_cuda_launch_shared(const rankd_gpu *gpu, rk_opcode code,
                                   const rk_cuda_sharer *sharers, size_t count, void *table,
                                   struct CUstream_st *stream, rankd_error *error) {
    assert(count >= 1 && count <= RK_CUDA_MOST_SHARERS && operations[code].share);
    return launch_status(operations[code].share(gpu, sharers, count, table, stream), sharers->plan,
                         error);
}
