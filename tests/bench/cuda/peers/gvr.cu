/* FlashInfer's GVR V2 without hints, which plan_gvr.py has compiled for each batch. It takes only
 * f32. */
#include "tests/bench/cuda/peer.h"
#include "tests/bench/cuda/peers/tensors.cuh"

#include <tvm/ffi/function.h>

#define PLAN(rows, length, k, kernel, ...) \
    extern "C" int kernel(void *, const TVMFFIAny *, int32_t, TVMFFIAny *);
#include "gvr_plans.inc"
#undef PLAN

namespace {

constexpr size_t WORKSPACE_BYTES =
#include "gvr_workspace.inc"
    ;

cudaError_t call(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    const Array arrays[] = {{job->keys, F32, job->rows, job->longest},
                            {job->out_places, I32, job->rows, job->k},
                            {job->lengths, I32, job->rows},
                            {scratch, I32, WORKSPACE_BYTES / sizeof(int32_t)}};
    const auto scores = arrays[0].view(), indices = arrays[1].view(), lengths = arrays[2].view(),
               workspace = arrays[3].view();
    *bytes = WORKSPACE_BYTES;
#define PLAN(ROWS, LENGTH, K, kernel, ...)                                                     \
    if (job->dtype == RANKD_F32 && job->rows == ROWS && job->longest == LENGTH && job->k == K) \
        return on_stream(stream, [&] {                                                         \
            if (scratch)                                                                       \
                tvm::ffi::Function::InvokeExternC(nullptr, kernel, __VA_ARGS__);               \
        });
#include "gvr_plans.inc"
#undef PLAN
    return cudaErrorNotSupported;
}

} // namespace

const peer_way *peer_ways(void) {
    static const peer_way ways[] = {{"gvr", FLASHINFER_VERSION " gvr_2", PEER_INDICES, call}, {}};
    return ways;
}
