/* Queueing the fixed tree over rows. */
#include "kernels/cuda/companions/folding.cuh"

namespace rk {

/* Enough for four rounds of blocks, which evens out their ends. */
constexpr rk_u32 BLOCKS_PER_MULTIPROCESSOR = 20;

/* The rows have at most `total` values between them, and none more than `longest`. */
template <class Fold>
static void queue_level(Steps &steps, const Fold &fold, Wanted wanted, const TreeRows &rows,
                        rk_u32 total, rk_u32 longest, LongRows::Counts *counts) {
    auto grid_for = [&](rk_u32 count, rk_u32 each) {
        return steps.early(rk_min(blocks_for(count, each),
                                  BLOCKS_PER_MULTIPROCESSOR * steps.gpu->multiprocessors));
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
    folding.with_fold([&](auto fold) {
        queue_level(steps, fold, wanted, rows, folding.length, rows.length, counts);
    });
}

} // namespace rk
