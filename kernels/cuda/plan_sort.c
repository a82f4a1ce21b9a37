/* Choosing a sort's route, and laying out its scratch. */
#include "kernels/cuda/plan.h"
#include "proto/shape.h"

const char *const rk_cuda_sort_routes[RK_CUDA_SORT_ROUTES + 1] = {
    [RK_CUDA_SORT_BLOCK] = "block",
    [RK_CUDA_SORT_KEYS] = "radix-keys",
    [RK_CUDA_SORT_PAIRS] = "radix-pairs",
    [RK_CUDA_SORT_WIDE_PAIRS] = "radix-wide-pairs",
};

static bool is_one_array(const rankd_shape *shape) {
    return !shape->offsets && shape->rows == 1;
}

static uint64_t key_count(const rankd_shape *shape) {
    if (!shape->rows || !shape->longest)
        return 0;
    return shape->offsets ? shape->length : rk_mul(shape->rows, shape->length);
}

static bool serves(int route, const rankd_sort_args *args) {
    const rankd_shape *shape = &args->shape;
    switch (route) {
    case RK_CUDA_SORT_BLOCK:
        return shape->longest <= RK_BLOCK_SORT_BYTES / rk_cuda_entry_bytes(args->dtype);
    case RK_CUDA_SORT_KEYS:
        return is_one_array(shape) && !args->out_indices && !args->out_values;
    case RK_CUDA_SORT_PAIRS:
        return key_count(shape) <= UINT32_MAX && shape->rows < UINT32_MAX;
    default:
        return true;
    }
}

static int best_route(const rankd_sort_args *args) {
    if (serves(RK_CUDA_SORT_KEYS, args) && args->shape.length > rk_cuda_tuned.block_sort_keys)
        return RK_CUDA_SORT_KEYS;
    if (serves(RK_CUDA_SORT_BLOCK, args))
        return RK_CUDA_SORT_BLOCK;
    return serves(RK_CUDA_SORT_PAIRS, args) ? RK_CUDA_SORT_PAIRS : RK_CUDA_SORT_WIDE_PAIRS;
}

/* CUB tells its needs only on a GPU, so this bounds them; CUB checks the bound at launch. Onesweep
 * takes 1 KiB for each tile (of well over 1024 keys) in a portion of 2^28 keys, and at most 16 KiB
 * of histograms for each portion. */
static uint64_t cub_bytes(uint64_t count) {
    const uint64_t portion = (uint64_t)1 << 28;
    return rk_min(count, portion) + (count / portion + 2) * RK_KIB(32);
}

static void plan_keys(const rankd_gpu *gpu, const rankd_sort_args *args, rk_cuda_sort_plan *plan,
                      rankd_plan *summary) {
    plan->blocks = rk_cuda_chunk_blocks(gpu, &args->shape);
    for (int i = 0; i < 2; i++)
        plan->labels_at[i] = rk_cuda_reserve(summary, plan->count, rankd_dtype_bytes(args->dtype));
    plan->tallies_at = rk_cuda_reserve(summary, plan->blocks, RK_WARPS * sizeof(rk_tally));
}

static void plan_pairs(const rankd_sort_args *args, rk_cuda_sort_plan *plan, rankd_plan *summary) {
    const rankd_shape *shape = &args->shape;
    uint64_t key_bytes = rankd_dtype_bytes(args->dtype), span = rk_shape_span(shape);
    uint64_t item_bytes = plan->route == RK_CUDA_SORT_WIDE_PAIRS ? 8 : 4;
    for (int i = 0; i < 2; i++) {
        plan->labels_at[i] = rk_cuda_reserve(summary, plan->count, rk_max(key_bytes, item_bytes));
        plan->items_at[i] = rk_cuda_reserve(summary, plan->count, item_bytes);
    }
    for (uint64_t last = shape->offsets ? rk_add(shape->rows, 1) : shape->rows - 1; last; last /= 2)
        plan->row_bits++;
    /* Any launch may turn out to be in place, and then gathers from copies of its inputs. */
    plan->keys_at = rk_cuda_reserve(summary, args->out_keys ? span : 0, key_bytes);
    plan->values_at = rk_cuda_reserve(summary, args->out_values ? span : 0, args->value_bytes);
}

bool rk_cuda_plan_sort(const rankd_gpu *gpu, const rankd_sort_args *args, int route,
                       rk_cuda_sort_plan *plan, rankd_plan *summary) {
    if (route == RK_CUDA_BEST_ROUTE)
        route = best_route(args);
    if (!serves(route, args))
        return false;
    *plan = (rk_cuda_sort_plan){.route = route, .count = key_count(&args->shape)};
    summary->route = rk_cuda_sort_routes[route];
    summary->reads_once = route == RK_CUDA_SORT_BLOCK;
    if (route == RK_CUDA_SORT_BLOCK || !plan->count)
        return true;
    if (route == RK_CUDA_SORT_KEYS)
        plan_keys(gpu, args, plan, summary);
    else
        plan_pairs(args, plan, summary);
    plan->cub_bytes = cub_bytes(plan->count);
    plan->cub_at = rk_cuda_reserve(summary, plan->cub_bytes, 1);
    return true;
}
