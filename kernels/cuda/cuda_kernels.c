/* Planning and launching any operation: each goes to its own planner and launcher. */
#include "kernels/cuda/launch.h"
#include "proto/error.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* What a rankd_plan keeps in its reserved words. */
typedef struct details {
    rk_opcode code;
    union {
        rk_cuda_sort_plan sort;
        rk_cuda_topk_plan topk;
    };
} details;

static_assert(sizeof(details) <= sizeof((rankd_plan){0}.reserved), "the details fit in a plan");

const char *const *rk_cuda_routes(rk_opcode code) {
    return code == RK_OP_SORT ? rk_cuda_sort_routes : rk_cuda_topk_routes;
}

rankd_status rk_cuda_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                          const char *route, rankd_plan *plan, rankd_error *error) {
    int chosen = RK_CUDA_BEST_ROUTE;
    const char *const *names = rk_cuda_routes(code);
    for (int i = 0; route && names[i]; i++)
        if (strcmp(names[i], route) == 0)
            chosen = i;
    if (route && chosen == RK_CUDA_BEST_ROUTE)
        return rk_fail(error, RANKD_UNSUPPORTED, "the CUDA engine has no route \"%s\"", route);

    *plan = (rankd_plan){0};
    details planned = {.code = code};
    if (code == RK_OP_SORT ? !rk_cuda_plan_sort(gpu, &args->sort, chosen, &planned.sort, plan)
                           : !rk_cuda_plan_topk(gpu, &args->topk, chosen, &planned.topk, plan))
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

rankd_status rk_cuda_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                            void *scratch, struct CUstream_st *stream, rankd_error *error) {
    details planned;
    memcpy(&planned, plan->reserved, sizeof planned);
    if (!plan->route || planned.code != code)
        return rk_invalid(error, "the plan was not made for this operation");
    if (plan->scratch_bytes && (!scratch || (uintptr_t)scratch % RK_CUDA_SCRATCH_ALIGNMENT))
        return rk_invalid(error, "scratch is %p; the plan needs %" PRIu64 " bytes aligned to %d",
                          scratch, plan->scratch_bytes, RK_CUDA_SCRATCH_ALIGNMENT);
    cudaError_t failure = code == RK_OP_SORT
                              ? rk_cuda_launch_sort(&planned.sort, &args->sort, scratch, stream)
                              : rk_cuda_launch_topk(&planned.topk, &args->topk, scratch, stream);
    if (failure)
        return rk_fail(
            error, failure == cudaErrorMemoryAllocation ? RANKD_OUT_OF_MEMORY : RANKD_DEVICE_FAULT,
            "launching route \"%s\" failed: %s", plan->route, cudaGetErrorString(failure));
    return RANKD_OK;
}
