/* The sampling kernels. Those that end in `_jobs` take several jobs from a table. */
#ifndef RK_CUDA_SAMPLE_CUH
#define RK_CUDA_SAMPLE_CUH

#include "kernels/cuda/device/job_table.cuh"
#include "kernels/cuda/sample/accept.cuh"
#include "kernels/cuda/sample/left_over.cuh"
#include "kernels/cuda/sample/many.cuh"
#include "kernels/cuda/sample/row.cuh"
#include "kernels/cuda/sample/stream.cuh"

namespace rk {

static_assert(sizeof(RowSampler<Many<false>>::Room) <= RK_TILE_FIXED_BYTES, "planning leaves room");

template <bool STAGED, bool PLAIN = false>
__global__ void __launch_bounds__(RK_THREADS, RK_TILE_RESIDENT_BLOCKS - STAGED)
    sample_rows(RK_PARAMETER rk_tiling tiling, rk_u64 first_row,
                const __grid_constant__ rk_sample_job job) {
    let_next_kernel_start();
    RowSampler<Many<STAGED>, PLAIN>::sample(job, first_row + blockIdx.x, tiling, true);
}

template <bool STAGED>
__global__ void __launch_bounds__(RK_THREADS, RK_TILE_RESIDENT_BLOCKS - STAGED)
    sample_jobs(RK_PARAMETER rk_tiling tiling, const __grid_constant__ rk_job_table table) {
    extern __shared__ __align__(128) float4 more_memory[];
    rk_sample_job &job = *(rk_sample_job *)(more_memory + tiling.quads); /* after the tile */
    let_next_kernel_start();
    rk_u32 row = fetch_job(table, blockIdx.x, job);
    RowSampler<Many<STAGED>>::sample(job, row, tiling);
}

/* Notes for each row whether it is left over. */
template <rk_logit_type TYPE, bool PLAIN>
__global__ void __launch_bounds__(RK_THREADS, RK_STREAM_RESIDENT_BLOCKS)
    stream_rows(RK_PARAMETER rk_slicing slicing, LeftOver left_over,
                const __grid_constant__ rk_sample_job job) {
    const bool done = RowSampler<Stream<TYPE>, PLAIN>::sample(job, blockIdx.x, slicing, true);
    if (is_writer())
        left_over.note(blockIdx.x, !done);
}

/* Follows stream_rows(). There is usually nothing to do, so it has only about as many teams as can
 * run at once, and they take the rows in turn. */
template <bool STAGED>
__global__ void __launch_bounds__(RK_THREADS, RK_TILE_RESIDENT_BLOCKS - STAGED)
    sample_left_over(RK_PARAMETER rk_tiling tiling, LeftOver left_over,
                     const __grid_constant__ rk_sample_job job) {
    wait_for_earlier_kernels();
    if (left_over.is_empty())
        return;
#pragma unroll 1
    for (rk_u32 row; (row = left_over.claim()) < left_over.rows;)
        RowSampler<Many<STAGED>>::sample(job, row, tiling);
    Team::meet(); /* the first block's claim is read before it leaves */
}

static __global__ void accept_rows(rk_u64 first_row, const __grid_constant__ rk_sample_job job) {
    accept_drafts(job, first_row + blockIdx.x);
}

static __global__ void accept_jobs(const __grid_constant__ rk_job_table table) {
    __shared__ rk_sample_job job;
    accept_drafts(job, fetch_job(table, blockIdx.x, job));
}

/* Writes a long top n from the ids that a top-k found in `all_ranks`. */
static __global__ void sample_long_lists(const __grid_constant__ rk_sample_job job, rk_u64 rows,
                                         const int *ids) {
    for (rk_u64 at = grid_thread(); at < rows * job.top_n; at += grid_threads())
        store_listed(job, at, ids[at], job.all_logprobs[at / job.top_n * job.vocabulary + ids[at]]);
}

} // namespace rk
#endif
