/* SGLang's top-k v2, in its default mode, and its kernel for short rows of bf16. The type of the
 * keys is chosen when it is compiled. */
#include "tests/bench/cuda/peer.h"
#include "tests/bench/cuda/peers/tensors.cuh"

#define SGL_TOPK_MODE 1
/* How many clusters of 8 and of 16 an H100 holds, which SGLang asks the driver before compiling. */
#define SGL_TOPK_V2_MAX_C8_OCC2 30
#define SGL_TOPK_V2_MAX_C16_OCC1 7

#include <deepseek_v4/topk_v2.cuh>
#ifdef SGL_TOPK_SCORE_BF16
#include <deepseek_v4/topk_bf16_small.cuh>
#endif

namespace {

constexpr bool OVERLAP = true; /* as SGLang has it on Hopper */
constexpr int MOST_K = 2048;
constexpr bool IS_F32 = sizeof(sglang::score_t) == sizeof(float);

bool serves(const peer_job *job) {
    return job->dtype == (IS_F32 ? RANKD_F32 : RANKD_BF16) && job->k <= MOST_K &&
           job->longest % 8 == 0;
}

struct Arrays {
    explicit Arrays(const peer_job *job)
        : scores(job->keys, IS_F32 ? F32 : BF16, job->rows, job->longest),
          lengths(job->lengths, I32, job->rows), indices(job->out_places, I32, job->rows, job->k) {}
    Array scores, lengths, indices;
};

/* SGLang plans once for all the layers of a step, so the plan is made with the scratch's size, and
 * is not timed. */
cudaError_t paged(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    using Kernel = sglang::TopKKernel<OVERLAP>;
    static void *planned;
    if (!serves(job))
        return cudaErrorNotSupported;
    if (!scratch) {
        *bytes = 0;
        cudaFree(planned);
        if (cudaError_t failure = cudaMalloc(&planned, (job->rows + 1) * 2 * sizeof(int32_t)))
            return failure;
    }
    Arrays arrays(job);
    Array plan(planned, I32, job->rows + 1, 2);
    return on_stream(stream, [&] {
        if (!scratch)
            return Kernel::plan(arrays.lengths.view(), plan.view(), -1);
        Kernel::transform_paged(arrays.scores.view(), arrays.lengths.view(), {},
                                arrays.indices.view(), 1, plan.view(), {});
    });
}

#ifdef SGL_TOPK_SCORE_BF16
/* It always maps through a page table, so each row gets one page, which is number 0. */
cudaError_t small(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    constexpr int LONGEST = 16384;
    if (!serves(job) || job->longest > LONGEST)
        return cudaErrorNotSupported;
    *bytes = job->rows * sizeof(int32_t);
    if (!scratch)
        return cudaSuccess;
    Arrays arrays(job);
    Array pages(scratch, I32, job->rows, 1);
    return on_stream(stream, [&] {
        sglang::TopKBF16Kernel<OVERLAP>::transform(arrays.scores.view(), arrays.lengths.view(),
                                                   pages.view(), arrays.indices.view(), LONGEST);
    });
}
#endif

} // namespace

const peer_way *peer_ways(void) {
    static const peer_way ways[] = {
        {"sglang", SGLANG_VERSION " v2", PEER_INDICES, paged},
#ifdef SGL_TOPK_SCORE_BF16
        {"sglang", SGLANG_VERSION " bf16_small", PEER_INDICES, small},
#endif
        {},
    };
    return ways;
}
