/* Planning the top-k routes sift and radix. */
#include "kernels/cuda/plan.h"

static const rk_cuda_tuning *const tuned = &rk_cuda_tuned;

static uint32_t sampled_vectors(const rankd_topk_args *args) {
    uint64_t vectors = args->shape.longest / (RK_VECTOR_BYTES / rankd_dtype_bytes(args->dtype));
    return rk_vectors_sampled((uint32_t)vectors, tuned->sample_spacing_log2, RK_GUESS_VECTORS);
}

static uint64_t most_candidates(const rankd_topk_args *args, uint64_t most) {
    uint64_t samples = sampled_vectors(args) * (RK_VECTOR_BYTES / rankd_dtype_bytes(args->dtype));
    return rk_cuda_most_candidates(most, args->shape.longest / samples + 1);
}

bool rk_cuda_suits_sift(const rankd_topk_args *args, uint64_t most) {
    return most_candidates(args, most) * tuned->sift_share <= args->shape.longest;
}

rankd_sort_args rk_cuda_winners_sort(const rankd_topk_args *args, uint64_t most, const void *ranks,
                                     void *ordinals) {
    static const rankd_dtype unsigned_of[] = {
        [1] = RANKD_U8, [2] = RANKD_U16, [4] = RANKD_U32, [8] = RANKD_U64};
    return (rankd_sort_args){
        .shape = {RANKD_LAYOUT_ROWS, args->shape.rows, most, most, NULL, most},
        .dtype = unsigned_of[rankd_dtype_bytes(args->dtype)],
        .value_bytes = sizeof(uint64_t),
        .descending = true, /* which leaves unused slots, of rank 0, at the end */
        .keys = ranks,
        .values = ordinals,
        .out_values = ordinals,
    };
}

void rk_cuda_plan_radix(const rankd_gpu *gpu, const rankd_topk_args *args, rk_cuda_topk_plan *plan,
                        rankd_plan *summary) {
    uint64_t rows = args->shape.rows, slots = rk_mul(rows, plan->most);
    plan->blocks = rk_cuda_chunk_blocks(gpu, &args->shape);
    rk_cuda_reserve(summary, rows, sizeof(rk_radix_state));
    plan->radix.ranks_at = rk_cuda_reserve(summary, slots, rankd_dtype_bytes(args->dtype));
    plan->radix.ordinals_at = rk_cuda_reserve(summary, slots, sizeof(uint64_t));
    uint64_t row_chunks = (uint64_t)plan->blocks * RK_WARPS, chunks = rk_mul(rows, row_chunks);
    plan->radix.tallies_at = rk_cuda_reserve(summary, chunks, sizeof(rk_tally));
    if (plan->route == RK_CUDA_TOPK_SIFT) {
        uint64_t share = most_candidates(args, plan->most) / row_chunks;
        plan->radix.sampled_vectors = sampled_vectors(args);
        plan->radix.list_room = (uint32_t)rk_min(share + RK_WARP, args->shape.longest);
        plan->radix.list_lengths_at = rk_cuda_reserve(summary, chunks, sizeof(uint32_t));
        plan->radix.lists_at = rk_cuda_reserve(summary, rk_mul(chunks, plan->radix.list_room),
                                               rk_cuda_entry_bytes(args->dtype));
    }
    if (args->ordering != RANKD_ORDERING_UNSORTED) {
        char not_null = 0;
        rankd_sort_args sort = rk_cuda_winners_sort(args, plan->most, &not_null, &not_null);
        rk_cuda_plan_sort(gpu, &sort, RK_CUDA_BEST_ROUTE, &plan->radix.sort, summary);
    }
}
