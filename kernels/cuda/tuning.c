/* Every choice that changes the GPU kernels' speed and never their answer. */
#include "kernels/cuda/plan.h"

const rk_cuda_tuning rk_cuda_tuned = {
    .warp_longest = 256,
    .warp_batch_longest = 4096,
    .warp_batch_rows = 8,
    .select_blocks = 2,
    .slice_bytes = 16 << 10,
    .split_slice_bytes = 128 << 10,
    .groups_percent = 125,
    .crowded_quotas = 3,
    .chunk_blocks = 6,
    .chunk_block_keys = 4096,
    .direct_sort_keys = 1 << 24,
};
