/* FlashInfer's Cake, its fastest sampler for top-k with top-p, launched as its own planner says.
 * plan_cake.py writes the two files that are included here. */
#include "tests/bench/cuda/peers/tensors.cuh"
#include "tests/bench/cuda/sample/peer.h"

#include <cake_binding.cuh>

namespace {

namespace cake = flashinfer::cake_sampling;

constexpr struct Plan {
    int rows, vocabulary, k, cluster, items, streams, flags;
} PLANS[] = {
#include <cake_plans.inc>
};

cudaError_t launch(const Plan &plan, const sample_job *job, cudaStream_t stream) {
    float *slab = (float *)job->scratch;
    const int64_t slab_items = job->rows * cake::kSlab;
    Array probabilities(job->probabilities, F32, job->rows, job->vocabulary);
    Array values(slab, F32, job->rows, cake::kSlab);
    Array indices(slab + slab_items, I32, job->rows, cake::kSlab);
    Array counts(slab + 2 * slab_items, I32, job->rows), tokens(job->out_tokens, I32, job->rows);
    return on_stream(stream, [&] {
        cake::RadixTopK(probabilities.view(), counts.view(), job->k, cake::kTopKScalar,
                        values.view(), indices.view(), counts.view(), plan.cluster, plan.items,
                        plan.streams, probabilities.view(), job->top_p, cake::kTopPScalar,
                        tokens.view(), values.view(), job->seed, 0, false, plan.flags,
                        (int64_t)stream);
    });
}

cudaError_t draw(const sample_job *job, cudaStream_t stream) {
    for (const Plan &plan : PLANS)
        if (plan.rows == job->rows && plan.vocabulary == job->vocabulary && plan.k == job->k &&
            job->top_p > 0 && !job->drafts)
            return launch(plan, job, stream);
    return cudaErrorNotSupported;
}

} // namespace

const sample_way *sample_ways(void) {
    static const sample_way ways[] = {
        {"flashinfer", FLASHINFER_VERSION " Cake", STAGE_FROM_PROBABILITIES, draw},
        {},
    };
    return ways;
}
