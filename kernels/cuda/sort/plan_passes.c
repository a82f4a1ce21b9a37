/* Choosing the tiles and grids of a sort by passes, and laying out its scratch. */
#include "kernels/cuda/plan.h"
#include "proto/ops/key_type.h"

enum { KEY_BYTES = sizeof(uint32_t), LEAST_TILE_KEYS = RK_PASS_STEP * RK_PASS_THREADS };
enum { FALLBACK_TURNS = 3 };

static const rk_cuda_tuning *const tuned = &rk_cuda_tuned;

static uint32_t element_bytes(const rankd_sort_args *args) {
    return rk_cuda_has_payload(args) ? 2 * KEY_BYTES : KEY_BYTES;
}

bool rk_cuda_passes_serve(const rankd_gpu *gpu, const rankd_sort_args *args, int route) {
    const rankd_shape *shape = &args->shape;
    if (route == RK_CUDA_SORT_LONG_PASSES && !rk_cuda_holds_pass_tile(gpu, RK_PASS_LONG_TILE_BYTES))
        return false;
    return shape->rows == 1 && !shape->offsets && shape->length > RK_WARP_SORT_KEYS &&
           shape->length <= RK_PASS_MOST_KEYS && rankd_dtype_bytes(args->dtype) == KEY_BYTES &&
           (!args->out_values || (args->value_bytes == KEY_BYTES && !args->out_indices));
}

static uint64_t tiles_for(uint64_t keys, uint64_t items) {
    return rk_ceil_div(keys, items * RK_PASS_THREADS);
}

static uint64_t grouped_rows(uint64_t tiles) {
    return tiles + rk_ceil_div(tiles, RK_PASS_GROUP);
}

/* A row that the GPU can hold at once gets the smallest tiles that allow it. A longer one gets the
 * largest, and whole waves of blocks, so that none is idle while the last tiles are shared out. */
static void plan_tiles(const rankd_gpu *gpu, const rankd_sort_args *args, rk_cuda_sort_route route,
                       rk_cuda_passes_plan *plan) {
    const uint64_t keys = args->shape.length;
    const uint64_t most_items = plan->tile_bytes / element_bytes(args) / RK_PASS_THREADS;
    const bool holds_two = rk_cuda_holds_pass_tile(gpu, 2 * plan->tile_bytes + RK_PASS_FIXED_BYTES);
    const uint64_t wave = (uint64_t)gpu->multiprocessors * (holds_two ? 2 : 1);
    uint64_t items = rk_round_up(tiles_for(keys, rk_min(wave, RK_PASS_MOST_GROUPED)), RK_PASS_STEP);
    if (route == RK_CUDA_SORT_PASSES && items <= most_items) {
        if (tiles_for(keys, RK_PASS_STEP) > tuned->sort_most_small_tiles)
            items = rk_max(items, (uint64_t)2 * RK_PASS_STEP);
        plan->items = (uint32_t)items;
        plan->blocks = plan->tiles = (uint32_t)tiles_for(keys, items);
        plan->turns = 1;
        plan->grouped_rows = (uint32_t)grouped_rows(plan->tiles);
        return;
    }
    const bool is_fallback = route == RK_CUDA_SORT_PASSES_FALLBACK;
    plan->items = is_fallback ? RK_PASS_STEP : (uint32_t)most_items;
    plan->tiles = (uint32_t)tiles_for(keys, plan->items);
    plan->turns = is_fallback ? FALLBACK_TURNS : (uint32_t)rk_max(tuned->sort_pass_turns, 1);
    const uint64_t blocks = rk_ceil_div(plan->tiles, plan->turns);
    plan->blocks =
        (uint32_t)(is_fallback ? blocks : rk_min(rk_round_up(blocks, wave), plan->tiles));
}

void rk_cuda_plan_passes(const rankd_gpu *gpu, const rankd_sort_args *args,
                         rk_cuda_sort_route route, rk_cuda_passes_plan *plan, rankd_plan *summary) {
    const uint64_t keys = args->shape.length;
    plan->tile_bytes =
        route == RK_CUDA_SORT_LONG_PASSES ? RK_PASS_LONG_TILE_BYTES : RK_PASS_TILE_BYTES;
    plan_tiles(gpu, args, route, plan);
    plan->census_blocks = (uint32_t)rk_min(
        rk_ceil_div(keys, (uint64_t)RK_CENSUS_THREADS * RK_PASS_STEP),
        (uint64_t)gpu->multiprocessors * (keys > tuned->sort_double_census_keys ? 2 : 1));

    /* The ledger has room for any plan of up to so many keys, so a shorter row never needs more. */
    const uint64_t grouped = rk_min(rk_ceil_div(keys, LEAST_TILE_KEYS), RK_PASS_MOST_GROUPED);
    const uint64_t usual = rk_ceil_div(keys, RK_PASS_TILE_BYTES / element_bytes(args));
    const uint64_t rows = rk_max(RK_PASSES * grouped_rows(grouped), rk_max(usual, plan->tiles));
    plan->census_at = rk_cuda_reserve(summary, 1, sizeof(rk_census));
    plan->ledger_at = rk_cuda_reserve(summary, rows, RK_DIGITS * sizeof(uint32_t));
    for (size_t side = 0; side < RK_COUNT(plan->sides_at); side++)
        plan->sides_at[side] = rk_cuda_reserve(summary, keys, element_bytes(args));
}
