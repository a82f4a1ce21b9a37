/* Planning the top-k routes block and sieve: their blocks, their sample and their shared memory. */
#include "kernels/cuda/plan.h"

enum { LEAST_SPACING_LOG2 = 3, WINNERS_EACH = 8, LEAST_SIEVE_THREADS = 128 };

static const rk_cuda_tuning *const tuned = &rk_cuda_tuned;

static uint32_t key_bytes(const rankd_topk_args *args) {
    return (uint32_t)rankd_dtype_bytes(args->dtype);
}

static uint32_t most_threads(const rankd_topk_args *args) {
    return key_bytes(args) > 4 ? RK_CUT_THREADS / 2 : RK_CUT_THREADS;
}

static uint32_t held_keys(const rankd_topk_args *args) {
    return key_bytes(args) > 4 ? RK_CUT_HELD_KEYS / 2 : RK_CUT_HELD_KEYS;
}

static uint32_t sampled_each(const rankd_topk_args *args) {
    return key_bytes(args) > 4 ? 2 * RK_SAMPLED_EACH : RK_SAMPLED_EACH;
}

/* Doubles `threads` until there are `wanted`, or as many as a block can have. */
static uint32_t at_least(const rankd_topk_args *args, uint32_t threads, uint64_t wanted) {
    while (threads < wanted && threads < most_threads(args))
        threads *= 2;
    return threads;
}

/* Lays out the shared memory, with a list for `capacity` candidates and a sample of `sampled`
 * vectors in the same place. Returns whether it fits. */
static bool lay_out(const rankd_gpu *gpu, const rankd_topk_args *args, uint64_t capacity,
                    uint64_t sampled, rk_cuda_topk_plan *plan) {
    const bool sorted = args->ordering != RANKD_ORDERING_UNSORTED;
    const uint64_t ties = rk_min(plan->threads, RK_CUT_TIES);
    const uint64_t sizes[] = {
        rk_cut_bins_end(plan->threads),
        (plan->most + ties) * sizeof(uint32_t),
        rk_max(sorted ? plan->most : 0, ties) * rk_cuda_entry_bytes(args->dtype),
        capacity * sizeof(uint32_t),
        rk_max(capacity * key_bytes(args), sampled * RK_VECTOR_BYTES),
    };
    rk_cutting *how = &plan->cutting;
    uint32_t *const ends[] = {&how->slots_at, &how->entries_at, &how->indices_at, &how->keys_at,
                              &how->shared_bytes};
    uint64_t bytes = 0;
    for (size_t i = 0; i < RK_COUNT(sizes); i++)
        *ends[i] = (uint32_t)(bytes += rk_round_up(sizes[i], RK_VECTOR_BYTES));
    how->capacity = (uint32_t)capacity;
    const uint64_t row_bytes =
        args->shape.offsets ? 0 : rk_mul(args->shape.length, key_bytes(args));
    const bool is_small = rk_mul(args->shape.rows, row_bytes) <= tuned->most_prefetched_bytes;
    how->prefetched = is_small ? (uint32_t)row_bytes : 0;
    how->sorted = sorted;
    how->writes_bare_indices = !sorted && args->index_type == RANKD_I32 && args->out_indices &&
                               !args->out_keys && !args->out_values && !args->out_counts &&
                               !args->shifts && !args->pages.table;
    return bytes <= (uint64_t)gpu->shared_bytes;
}

bool rk_cuda_block_holds(const rankd_topk_args *args) {
    return args->shape.longest <= (uint64_t)most_threads(args) * held_keys(args);
}

bool rk_cuda_plan_block(const rankd_gpu *gpu, const rankd_topk_args *args,
                        rk_cuda_topk_plan *plan) {
    plan->blocks = 1;
    plan->threads = at_least(args, RK_WARP, rk_ceil_div(args->shape.longest, held_keys(args)));
    plan->threads = at_least(args, plan->threads, plan->most / WINNERS_EACH);
    return lay_out(gpu, args, 0, 0, plan);
}

uint64_t rk_cuda_most_candidates(uint64_t k, uint64_t spacing) {
    const uint32_t wanted = (uint32_t)rk_rarely_reached((float)k / (float)spacing) + 1;
    return (uint64_t)rk_rarely_reached((float)(wanted + rk_samples_spare(wanted))) * spacing;
}

static bool is_ragged(const rankd_topk_args *args) {
    return args->shape.offsets || args->starts || args->lengths;
}

uint32_t rk_cuda_sieve_blocks(const rankd_gpu *gpu, const rankd_topk_args *args) {
    if (gpu->architecture < RK_CUDA_FIRST_WITH_CLUSTERS)
        return 1;
    const uint64_t share = (uint64_t)gpu->multiprocessors / rk_max(args->shape.rows, 1);
    uint64_t limit = gpu->wide_clusters ? RK_CUDA_WIDE_CLUSTER : RK_CUDA_PORTABLE_CLUSTER;
    limit = rk_min(limit, rk_max(share * tuned->cluster_fill_percent / 100, rk_min(share, 2)));
    limit = rk_min(limit, rk_ceil_div(args->shape.longest, tuned->sieve_slice_keys));
    uint32_t blocks = 1;
    while (2 * (uint64_t)blocks <= limit)
        blocks *= 2;
    return blocks;
}

/* Returns whether the list that this sample needs fits. A row that is shorter than the longest may
 * be sampled more thinly, as far as the usual spacing. */
static bool fit_list(const rankd_gpu *gpu, const rankd_topk_args *args, rk_cuda_topk_plan *plan) {
    const rk_cutting *how = &plan->cutting;
    const uint32_t vectors = (uint32_t)(args->shape.longest * key_bytes(args) / RK_VECTOR_BYTES);
    const uint32_t sampled = rk_vectors_sampled(vectors, how->spacing_log2, how->most_sampled);
    uint64_t spacing = rk_ceil_div(vectors + 1, sampled);
    if (is_ragged(args) && sampled > RK_FEWEST_SAMPLED_VECTORS)
        spacing = rk_max(spacing, 1U << how->spacing_log2);
    return lay_out(gpu, args, rk_round_up(rk_cuda_most_candidates(plan->most, spacing), 4), sampled,
                   plan);
}

static uint32_t sieve_threads(const rankd_gpu *gpu, const rankd_topk_args *args,
                              const rk_cuda_topk_plan *plan) {
    const uint64_t slice = args->shape.longest / plan->blocks;
    uint64_t threads = rk_min(slice / tuned->sieve_keys_each, tuned->sieve_threads);
    if (args->shape.rows * plan->blocks <= (uint64_t)gpu->multiprocessors) {
        threads =
            slice <= tuned->sieve_slice_keys ? tuned->sieve_threads / 2 : tuned->sieve_threads;
        if (slice * key_bytes(args) >= tuned->sieve_deep_slice_bytes && is_ragged(args))
            threads = RK_CUT_THREADS;
    }
    return at_least(args, LEAST_SIEVE_THREADS,
                    rk_max(threads, plan->most / tuned->sieve_winners_each));
}

bool rk_cuda_plan_sieve(const rankd_gpu *gpu, const rankd_topk_args *args, bool trusts_guess,
                        rk_cuda_topk_plan *plan) {
    plan->blocks = rk_cuda_sieve_blocks(gpu, args);
    plan->threads = sieve_threads(gpu, args, plan);
    rk_cutting *how = &plan->cutting;
    *how = (rk_cutting){
        .spacing_log2 = tuned->sample_spacing_log2,
        .most_sampled = (uint32_t)rk_min(tuned->most_sampled_vectors,
                                         (uint64_t)plan->threads * sampled_each(args)),
        .trusts_guess = trusts_guess,
    };
    /* A larger sample lets fewer keys pass. */
    while (!fit_list(gpu, args, plan)) {
        if (how->most_sampled == most_threads(args) * sampled_each(args))
            return false;
        how->most_sampled *= 2;
        how->spacing_log2 = (uint32_t)rk_max(how->spacing_log2 - 1, LEAST_SPACING_LOG2);
        plan->threads = at_least(args, plan->threads, how->most_sampled / sampled_each(args));
    }
    how->uncut_longest = (uint32_t)rk_min((uint64_t)plan->threads * held_keys(args) * 3 / 4,
                                          args->shape.longest / 2);
    return true;
}
