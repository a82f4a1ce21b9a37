/* Queueing a sort by passes. */
#include "kernels/cuda/queue.h"
#include "kernels/cuda/sort/pass.cuh"

namespace rk {

template <class Element, bool IS_FLOAT>
static auto pass_kernel(rk_u32 tile_bytes) {
    return tile_bytes == RK_PASS_TILE_BYTES ? sort_pass<Element, IS_FLOAT, RK_PASS_TILE_BYTES>
                                            : sort_pass<Element, IS_FLOAT, RK_PASS_LONG_TILE_BYTES>;
}

/* By whether the keys have payloads, and whether they are floats. */
static constexpr decltype(&pass_kernel<uint1, false>) PASS_KERNELS[2][2] = {
    {pass_kernel<uint1, false>, pass_kernel<uint1, true>},
    {pass_kernel<uint2, false>, pass_kernel<uint2, true>}};

static rk_passes_job passes_job(const Queue &queue, const rk_cuda_passes_plan &plan,
                                const rankd_sort_args &args) {
    return {
        .order = rk_key_order_of(args.dtype, args.descending),
        .count = (rk_u32)args.shape.length,
        .tiles = plan.tiles,
        .items = plan.items,
        .turns = plan.turns,
        .grouped_rows = plan.grouped_rows,
        .in_place = rk_cuda_sorts_in_place(&args),
        .out_payload_bytes =
            args.out_values ? args.value_bytes : (rk_u32)rankd_dtype_bytes(args.index_type),
        .keys = (const rk_u32 *)args.keys,
        .values = args.out_values ? (const rk_u32 *)args.values : nullptr,
        .out_keys = (rk_u32 *)args.out_keys,
        .out_payloads = args.out_values ? args.out_values : args.out_indices,
        .sides = {queue.at<void>(plan.sides_at[0]), queue.at<void>(plan.sides_at[1])},
        .census = queue.at<rk_census>(plan.census_at),
        .ledger = queue.at<rk_u32>(plan.ledger_at),
    };
}

void queue_passes(Queue &queue, const rk_cuda_sort_plan &plan, const rankd_sort_args &args) {
    const rk_cuda_passes_plan &passes = plan.passes;
    const rk_passes_job job = passes_job(queue, passes, args);
    const bool is_float = job.order.infinity;
    const auto pass = PASS_KERNELS[job.out_payloads != nullptr][is_float](passes.tile_bytes);
    const Queue::Grid grid = {passes.blocks, RK_PASS_THREADS,
                              passes.tile_bytes + RK_PASS_FIXED_BYTES,
                              Queue::early_if(plan.starts_early)};
    queue.run([&] { return cudaMemsetAsync(job.census, 0, sizeof *job.census, queue.stream); });
    queue.launch(is_float ? sort_census<true> : sort_census<false>,
                 {passes.census_blocks, RK_CENSUS_THREADS}, job);
    for (rk_u32 byte = 0; byte < RK_PASSES; byte++)
        queue.launch(pass, grid, job, byte);
}

void load_passes(Queue &queue, const rankd_gpu *gpu) {
    for (const rk_u32 tile_bytes : {RK_PASS_TILE_BYTES, RK_PASS_LONG_TILE_BYTES})
        for (const auto &kernels : PASS_KERNELS)
            for (const auto kernel_for : kernels)
                if (rk_cuda_holds_pass_tile(gpu, tile_bytes))
                    queue.set((const void *)kernel_for(tile_bytes),
                              cudaFuncAttributeMaxDynamicSharedMemorySize,
                              (int)(tile_bytes + RK_PASS_FIXED_BYTES));
}

} // namespace rk
