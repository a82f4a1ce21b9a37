/* Reduce: one result for each row. */
#include "kernels/cuda/companions/folding.cuh"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

namespace rk {

/* CUB gives each row one block, which is too much for a shorter row and too little for a longer. */
constexpr rk_u32 SHORTEST_FOR_A_BLOCK = 1 << 11, LONGEST_FOR_A_BLOCK = 1 << 17;

/* With 32-bit offsets CUB's kernel takes 40 registers in place of 32, and is 8% slower. */
struct Edge {
    TreeRows rows;

    RK_DEVICE int64_t operator()(rk_u32 i) const {
        return rows.edges ? __ldg(rows.edges + i) : i * rows.length;
    }
};

template <class Fold>
struct Take {
    Fold fold;

    RK_DEVICE typename Fold::Value operator()(typename Fold::Value value) const {
        return fold.take(value);
    }
};

void queue_reduce(Steps &steps, const rankd_reduce_args &args) {
    const Folding folding = folding_of(args, args.dtype);
    const int length = folding.length;
    const TreeRows rows = rows_of(steps, args.shape);
    const bool is_whole = !rows.edges && rows.most == 1;
    const rk_u32 mean = length / rk_max(rows.most, 1);
    if (folding.adds_floats() ||
        (!is_whole && (mean < SHORTEST_FOR_A_BLOCK || mean > LONGEST_FOR_A_BLOCK)))
        return queue_tree(steps, folding, LAST, rows);
    folding.with_exact_fold([&](auto fold) {
        const typename decltype(fold)::Value zero = 0;
        const auto edges = read_by(Edge{rows});
        if (is_whole)
            RK_CUB(steps, DeviceReduce::TransformReduce, fold.values, output_of(fold), length,
                   operator_of(fold), Take<decltype(fold)>{fold}, zero);
        else
            RK_CUB(steps, DeviceSegmentedReduce::Reduce, input_of(fold), output_of(fold), rows.most,
                   edges, edges + 1, operator_of(fold), zero);
    });
}

} // namespace rk
