/* SGLang's argmax, its softmax, and its softmax that also draws. The last two hold a row in the
 * registers of a cluster, and are compiled for each vocabulary. SGLang picks the cluster by a model
 * of the cost; here several are tried. */
#include "tests/bench/cuda/peers/tensors.cuh"
#include "tests/bench/cuda/sample/peer.h"

#include <algorithm>
#include <bit>
#include <sampling/argmax.cuh>
#include <sampling/softmax_sample.cuh>

namespace {

/* As SGLang has them on Hopper, where each launch may overlap the end of the one before. */
constexpr bool OVERLAP = true;
constexpr int VECTOR = 4, MOST_VECTORS = 22, DRAW_THREADS = 256;

constexpr int vectors_for(int vocabulary, int threads) {
    return (vocabulary / VECTOR + threads - 1) / threads;
}

Array logits_of(const sample_job *job) {
    return {job->logits, job->dtype == RANKD_F32 ? F32 : BF16, job->rows, job->vocabulary};
}

cudaError_t argmax(const sample_job *job, cudaStream_t stream) {
    if (job->temperature != 0)
        return cudaErrorNotSupported;
    auto run = job->dtype == RANKD_F32 ? sglang::ArgmaxKernel<float, OVERLAP>::run
                                       : sglang::ArgmaxKernel<nv_bfloat16, OVERLAP>::run;
    Array tokens(job->out_tokens, I32, job->rows), workspace(job->scratch, I64, job->rows);
    return on_stream(stream, [&] { run(logits_of(job).view(), tokens.view(), workspace.view()); });
}

template <int THREADS, unsigned BLOCKS>
struct Softmax {
    static constexpr int ROW_THREADS = THREADS * BLOCKS;

    template <int VECTORS>
    static cudaError_t launch(const sample_job *job, cudaStream_t stream) {
        constexpr unsigned MOST_BLOCKS = std::bit_ceil(BLOCKS);
        auto run =
            job->dtype == RANKD_F32
                ? sglang::SoftmaxKernel<OVERLAP, THREADS, VECTORS, MOST_BLOCKS, float>::run
                : sglang::SoftmaxKernel<OVERLAP, THREADS, VECTORS, MOST_BLOCKS, nv_bfloat16>::run;
        Array probabilities(job->probabilities, F32, job->rows, job->vocabulary);
        Array temperatures(job->temperatures, F32, job->rows);
        return on_stream(stream, [&] {
            run(logits_of(job).view(), probabilities.view(), temperatures.view(), 1, BLOCKS);
        });
    }
};

template <unsigned BLOCKS>
struct Draw {
    static constexpr int ROW_THREADS = DRAW_THREADS * BLOCKS;

    template <int VECTORS>
    static cudaError_t launch(const sample_job *job, cudaStream_t stream) {
        if (job->dtype != RANKD_F32 || job->temperature == 0 || job->k || job->top_p > 0 ||
            job->min_p > 0 || job->drafts)
            return cudaErrorNotSupported;
        constexpr int EARLY = std::clamp(std::min(VECTORS - 1, 13 - VECTORS), 0, 4); /* its rule */
        const int64_t offset = 0;
        Array probabilities(job->probabilities, F32, job->rows, job->vocabulary);
        Array temperatures(job->temperatures, F32, job->rows), top_ks(job->top_ks, I32, job->rows);
        Array seed(&job->seed, I64, 1, 0, kDLCPU), zero(&offset, I64, 1, 0, kDLCPU);
        Array chances(job->scratch, F32, job->rows, 1), tokens(job->out_tokens, I64, job->rows, 1);
        return on_stream(stream, [&] {
            sglang::SoftmaxSampleKernel<OVERLAP, DRAW_THREADS, VECTORS, EARLY, BLOCKS>::run(
                logits_of(job).view(), probabilities.view(), temperatures.view(), top_ks.view(),
                seed.view(), zero.view(), zero.view(), chances.view(), tokens.view());
        });
    }
};

template <typename Kernel, int VOCABULARY, int... OTHERS>
cudaError_t dispatch(const sample_job *job, cudaStream_t stream) {
    constexpr int VECTORS = vectors_for(VOCABULARY, Kernel::ROW_THREADS);
    if constexpr (VECTORS <= MOST_VECTORS)
        if (job->vocabulary == VOCABULARY)
            return Kernel::template launch<VECTORS>(job, stream);
    if constexpr (sizeof...(OTHERS) > 0)
        return dispatch<Kernel, OTHERS...>(job, stream);
    return cudaErrorNotSupported;
}

template <typename Kernel>
constexpr auto call = dispatch<Kernel, 128256, 151936, 262144>;

} // namespace

#define SOFTMAX(threads, blocks)                                                       \
    {                                                                                  \
        "sglang", SGLANG_VERSION " softmax in " #blocks " x " #threads, STAGE_SOFTMAX, \
            call<Softmax<threads, blocks>>                                             \
    }
#define DRAW(blocks)                                                               \
    {                                                                              \
        "sglang", SGLANG_VERSION " softmax_sample in " #blocks, STAGE_FROM_LOGITS, \
            call<Draw<blocks>>, true                                               \
    }

const sample_way *sample_ways(void) {
    static const sample_way ways[] = {
        {"sglang", SGLANG_VERSION " argmax", STAGE_FROM_LOGITS, argmax},
        SOFTMAX(512, 3),
        SOFTMAX(512, 4),
        SOFTMAX(512, 6),
        SOFTMAX(512, 8),
        SOFTMAX(512, 16),
        SOFTMAX(256, 8),
        SOFTMAX(256, 16),
        DRAW(6),
        DRAW(8),
        DRAW(12),
        DRAW(16),
        {},
    };
    return ways;
}
