/* Checking rows, and queueing the fixed tree over them. */
#include "kernels/cuda/companions/folding.cuh"

namespace rk {

/* Enough for four rounds of blocks, which evens out their ends. */
constexpr rk_u32 BLOCKS_PER_MULTIPROCESSOR = 20;

/* The offsets are copied before they are checked, since a client may be rewriting them. */
TreeRows rows_of(Steps &steps, const rankd_shape &shape) {
    const rk_u32 rows = shape.rows, length = shape.length;
    if (!shape.offsets)
        return {nullptr, nullptr, length, rows};
    const int64_t *offsets = shape.offsets;
    rk_u32 *edges = steps.take<rk_u32>(rows + 1), *count = steps.take<rk_u32>(1);
    rk_u64 *fault = steps.fault();
    steps.each(rows + 1, [=] __device__(rk_u32 i) {
        edges[i] = lesser<rk_u64>(offsets[i], ~0U);
        if (!i) {
            *fault = 0;
            *count = rows;
        }
    });
    steps.each(rows + 1, [=] __device__(rk_u32 i) {
        rk_u32 least = i == rows ? length : i ? edges[i - 1] : 0;
        if (edges[i] < least || edges[i] > (i ? length : 0)) {
            note_fault(fault, i);
            *count = 0;
        }
    });
    return {edges, nullptr, length, rows, count};
}

/* The rows have at most `total` values between them, and none more than `longest`. */
template <class Fold>
static void queue_level(Steps &steps, const Fold &fold, Wanted wanted, const TreeRows &rows,
                        rk_u32 total, rk_u32 longest, LongRows::Counts *counts) {
    auto grid_for = [&](rk_u32 count, rk_u32 each) {
        rk_u32 blocks =
            rk_min(blocks_for(count, each), BLOCKS_PER_MULTIPROCESSOR * steps.gpu->multiprocessors);
        return Queue::Grid{blocks, RK_THREADS, 0, Queue::early_if(steps.gpu->architecture >= 90)};
    };
    const rk_u32 most_long = longest < TREE_TILE ? 0 : rk_min(rows.most, total / TREE_TILE);
    const LongRows list = {steps.take<LongRow>(most_long), counts};
    steps.launch(tree_rows<Fold>, grid_for(rows.most, RK_THREADS), fold, wanted, rows, list);
    if (!most_long)
        return;
    const rk_u32 most_tiles = total / TREE_TILE + most_long;
    auto *totals = steps.take<typename Fold::Value>(most_tiles); /* and then the carries */
    steps.launch(tree_totals<Fold>, grid_for(most_tiles, RK_WARPS), fold, list, totals);
    queue_level(steps, Fold::over(totals), EVERY,
                {nullptr, list.entries, 0, most_long, &counts->rows}, total / TREE_TILE,
                longest / TREE_TILE, counts + 1);
    steps.launch(tree_tiles<Fold>, grid_for(wanted == LAST ? most_long : most_tiles, RK_WARPS),
                 fold, wanted, list, totals);
}

void queue_tree(Steps &steps, const Folding &folding, Wanted wanted, const TreeRows &rows) {
    constexpr size_t MOST_LEVELS = 4;
    if (!rows.most)
        return;
    auto *counts = steps.take<LongRows::Counts>(MOST_LEVELS);
    if (rows.length >= TREE_TILE)
        steps.clear(counts, MOST_LEVELS * sizeof *counts);
    folding.with_fold(steps, [&](auto fold) {
        queue_level(steps, fold, wanted, rows, folding.length, rows.length, counts);
    });
}

} // namespace rk
