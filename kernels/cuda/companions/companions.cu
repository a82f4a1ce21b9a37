/* Planning and launching a companion, and widening and narrowing its elements. */
#include "kernels/cuda/companions/companions.h"
#include "kernels/cuda/companions/records.h"
#include "kernels/cuda/companions/steps.cuh"
#include "proto/error.h"

#include <cuda_fp16.h>

using namespace rk;

const void *rk::as_words(Steps &steps, const void *elements, rankd_dtype dtype, rk_u32 length) {
    size_t bytes = rankd_dtype_bytes(dtype);
    if (bytes >= 4)
        return elements;
    rk_u32 *words = steps.take<rk_u32>(length);
    steps.each(length, [=] __device__(rk_u32 i) {
        words[i] = bytes == 1 ? (rk_u32)((const rk_u8 *)elements)[i] << 24
                              : (rk_u32)((const rk_u16 *)elements)[i] << 16;
    });
    return words;
}

const void *rk::as_numbers(Steps &steps, const void *elements, rankd_dtype dtype, rk_u32 length) {
    if (rankd_dtype_bytes(dtype) >= 4 || dtype == RANKD_BF16)
        return as_words(steps, elements, dtype, length);
    float *numbers = steps.take<float>(length);
    steps.each(length, [=] __device__(rk_u32 i) {
        numbers[i] = dtype == RANKD_F16   ? __half2float(((const __half *)elements)[i])
                     : dtype == RANKD_I16 ? ((const int16_t *)elements)[i]
                     : dtype == RANKD_U16 ? ((const uint16_t *)elements)[i]
                     : dtype == RANKD_I8  ? ((const int8_t *)elements)[i]
                                          : ((const uint8_t *)elements)[i];
    });
    return numbers;
}

/* The words are cleared, since a step that finds a fault leaves them as another job did. */
void *rk::words_for(Steps &steps, void *out, rankd_dtype dtype, rk_u32 length,
                    const rk_u64 *count) {
    size_t bytes = rankd_dtype_bytes(dtype);
    if (!out || bytes >= 4)
        return out;
    rk_u32 *words = steps.take<rk_u32>(length);
    steps.clear(words, length * sizeof *words);
    steps.narrowings[steps.narrowing_count++] = {words, column_of(out, bytes), length, count};
    return words;
}

static void narrow(Steps &steps, Narrowing it) {
    steps.each(it.length, [=] __device__(rk_u32 i) {
        if (it.count && i >= *it.count)
            return;
        if (it.out.bytes == 1)
            ((rk_u8 *)it.out.data)[i] = it.words[i] >> 24;
        else
            ((rk_u16 *)it.out.data)[i] = it.words[i] >> 16;
    });
}

static rankd_status take_steps(Steps &steps, rk_opcode code, const rk_args &args,
                               rankd_error *error) {
    steps.take<rk_outcome>(1);
    switch (code) {
#define CASE(CODE, name)                \
    case RK_OP_##CODE:                  \
        queue_##name(steps, args.name); \
        break;
        CASE(COPY, copy)
        CASE(MERGE, merge)
        CASE(SEARCH, search)
        CASE(GROUP, group)
        CASE(SELECT, select)
        CASE(REDUCE, reduce)
        CASE(SCAN, scan)
        CASE(HISTOGRAM, histogram)
        CASE(GATHER, gather)
#undef CASE
    default:
        abort();
    }
    for (size_t i = 0; i < steps.narrowing_count; i++)
        narrow(steps, steps.narrowings[i]);
    if (!steps.queue.error)
        return RANKD_OK;
    return rk_fail(error,
                   steps.queue.error == cudaErrorMemoryAllocation ? RANKD_OUT_OF_MEMORY
                                                                  : RANKD_DEVICE_FAULT,
                   "queueing the kernels failed: %s", cudaGetErrorString(steps.queue.error));
}

rankd_status rk_cuda_companion_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                    rankd_plan *plan, rankd_error *error) {
    *plan = {0, rk_is_of_records(code) ? "words" : "plain", false, {(uintptr_t)gpu}};
    if (rk_is_of_records(code))
        return rk_cuda_records_plan(gpu, code, args, &plan->scratch_bytes, error);
    Steps steps = {gpu};
    rankd_status status = take_steps(steps, code, *args, error);
    plan->scratch_bytes = steps.scratch_bytes;
    return status;
}

rankd_status rk_cuda_companion_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                                      void *scratch, cudaStream_t stream, rankd_error *error) {
    const rankd_gpu *gpu = (const rankd_gpu *)plan->reserved[0];
    if (rk_is_of_records(code))
        return rk_cuda_records_launch(gpu, code, args, (char *)scratch, stream, error);
    cudaGetLastError(); /* CUB would take an earlier call's for its own */
    Steps steps = {gpu, {stream, (char *)scratch}, plan->scratch_bytes};
    return take_steps(steps, code, *args, error);
}
