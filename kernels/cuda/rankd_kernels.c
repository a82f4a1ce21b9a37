/* The public functions of the GPU kernels: opening a GPU, and checking a caller's arguments. */
#include "kernels/cuda/host_values.h"
#include "kernels/cuda/launch.h"
#include "kernels/entropy.h"
#include "kernels/in_process.h"
#include "proto/base/error.h"

#include <stdlib.h>

/* Leaves the calling thread on the device that it was on. */
static cudaError_t describe(int ordinal, rankd_gpu *gpu) {
    int previous = 0;
    cudaError_t failure = cudaGetDevice(&previous);
    if (!failure)
        failure = cudaSetDevice(ordinal);
    if (failure)
        return failure;
    failure =
        cudaDeviceGetAttribute(&gpu->multiprocessors, cudaDevAttrMultiProcessorCount, ordinal);
    if (!failure)
        failure = cudaDeviceGetAttribute(&gpu->shared_bytes,
                                         cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal);
    if (!failure)
        failure = rk_cuda_load_topk(gpu);
    if (!failure)
        failure = rk_cuda_load_sieve(gpu);
    if (!failure)
        failure = rk_cuda_load_sort(gpu);
    if (!failure)
        failure = rk_cuda_load_sample(gpu);
    cudaError_t restored = cudaSetDevice(previous);
    return failure ? failure : restored;
}

rankd_status rankd_gpu_open(int ordinal, rankd_gpu **gpu, rankd_error *error) {
    if (!gpu)
        return rk_invalid(error, "gpu is NULL; pass where to put the handle");
    *gpu = NULL;
    rankd_gpu described = {0};
    cudaError_t failure = describe(ordinal, &described);
    if (failure) {
        cudaGetLastError(); /* clear it, or the caller's next check would report it */
        return rk_fail(error, RANKD_UNAVAILABLE, "cannot use CUDA device %d: %s", ordinal,
                       cudaGetErrorString(failure));
    }
    *gpu = malloc(sizeof **gpu);
    if (!*gpu)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for the GPU's handle");
    **gpu = described;
    return RANKD_OK;
}

void rankd_gpu_close(rankd_gpu *gpu) {
    free(gpu);
}

static rankd_status load(const rk_operation *operation, const void *given, rk_args *args,
                         rankd_error *error) {
    rankd_status status = rk_args_load(operation, given, args, error);
    return status ? status : rk_args_trust(operation, args, error);
}

rankd_status rk_plan_on_gpu(const rankd_gpu *gpu, const rk_operation *operation,
                            const rk_args *args, rankd_plan *plan, rankd_error *error) {
    return rk_cuda_plan(gpu, operation->code, args, NULL, plan, error);
}

static rankd_status plan_operation(const rk_operation *operation, const rankd_gpu *gpu,
                                   const void *given, rankd_plan *plan, rankd_error *error) {
    if (!gpu || !plan)
        return rk_invalid(error, "%s is NULL", gpu ? "plan" : "gpu");
    rk_args args;
    rankd_status status = load(operation, given, &args, error);
    return status ? status : rk_plan_on_gpu(gpu, operation, &args, plan, error);
}

rankd_status rk_launch_on_gpu(const rankd_plan *plan, const rk_operation *operation, rk_args *args,
                              rk_array_set on_host, void *scratch, cudaStream_t stream,
                              rankd_error *error) {
    rankd_status status = rk_args_check_memory(operation, args, error);
    if (!status)
        status = rk_supply_entropy(operation, args, error);
    if (status)
        return status;
    return rk_cuda_launch_with_values(plan, operation->code, args, on_host, scratch, stream, error);
}

static rankd_status launch_operation(const rk_operation *operation, const rankd_plan *plan,
                                     const void *given, void *scratch, cudaStream_t stream,
                                     rankd_error *error) {
    if (!plan)
        return rk_invalid(error, "plan is NULL");
    rk_args args;
    rankd_status status = load(operation, given, &args, error);
    return status ? status : rk_launch_on_gpu(plan, operation, &args, 0, scratch, stream, error);
}

rankd_status rankd_sort_plan(const rankd_gpu *gpu, const rankd_sort_args *args, rankd_plan *plan,
                             rankd_error *error) {
    return plan_operation(&rk_sort_operation, gpu, args, plan, error);
}

rankd_status rankd_sort_launch(const rankd_plan *plan, const rankd_sort_args *args, void *scratch,
                               struct CUstream_st *stream, rankd_error *error) {
    return launch_operation(&rk_sort_operation, plan, args, scratch, stream, error);
}

rankd_status rankd_topk_plan(const rankd_gpu *gpu, const rankd_topk_args *args, rankd_plan *plan,
                             rankd_error *error) {
    return plan_operation(&rk_topk_operation, gpu, args, plan, error);
}

rankd_status rankd_topk_launch(const rankd_plan *plan, const rankd_topk_args *args, void *scratch,
                               struct CUstream_st *stream, rankd_error *error) {
    return launch_operation(&rk_topk_operation, plan, args, scratch, stream, error);
}

rankd_status rankd_sample_plan(const rankd_gpu *gpu, const rankd_sample_args *args,
                               rankd_plan *plan, rankd_error *error) {
    return plan_operation(&rk_sample_operation, gpu, args, plan, error);
}

rankd_status rankd_sample_launch(const rankd_plan *plan, const rankd_sample_args *args,
                                 void *scratch, struct CUstream_st *stream, rankd_error *error) {
    return launch_operation(&rk_sample_operation, plan, args, scratch, stream, error);
}

rankd_status rankd_verify_plan(const rankd_gpu *gpu, const rankd_verify_args *args,
                               rankd_plan *plan, rankd_error *error) {
    return plan_operation(&rk_verify_operation, gpu, args, plan, error);
}

rankd_status rankd_verify_launch(const rankd_plan *plan, const rankd_verify_args *args,
                                 void *scratch, struct CUstream_st *stream, rankd_error *error) {
    return launch_operation(&rk_verify_operation, plan, args, scratch, stream, error);
}
