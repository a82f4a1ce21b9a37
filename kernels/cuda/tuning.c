/* Every choice that changes the GPU kernels' speed and never their answer. */
#include "kernels/cuda/plan.h"

const rk_cuda_tuning rk_cuda_tuned = {
    /* Rows this short get a warp each, however few (16384 x 256, k 8). So do longer ones, given so
     * many for each multiprocessor (4096 x 4096, k 32). */
    .warp_longest = 256,
    .warp_batch_longest = 4096,
    .warp_batch_rows = 8,

    /* The least of a row that is worth another block (1 x 128256), and how long slices must be
     * before more blocks are worth a second launch. */
    .slice_bytes = 16 << 10,
    .split_slice_bytes = 256 << 10,
    /* The multiprocessors that clusters of more than two can count on. A cluster lies within one
     * group of them, and the groups differ in size (8 x 128256). */
    .cluster_fill_percent = 80,

    /* Of k: the groups, before rounding up to a power of two, and the quota. More groups give a
     * tighter bound but take longer to rank (1 x 128256, k 50). */
    .groups_percent = 125,
    .quota_percent = 250,
    /* Of a shortlist's capacity, and at least 50 (64 x 128256, k 50). */
    .crowded_percent = 50,

    /* Kernels that work by chunks: blocks for each multiprocessor, and the fewest keys for each. */
    .chunk_blocks = 6,
    .chunk_block_keys = 4096,

    /* One array of keys alone goes to CUB past the first length (u32 x 4096). From the second on,
     * CUB's last pass writes the output: that costs a histogram and saves a copy (u32 x 2^24). */
    .block_sort_keys = 1024,
    .direct_sort_keys = 1 << 24,

    /* The least of a row of logits that is worth another block (1 x 50257), and the blocks past
     * which exchanges cost more than shorter tiles save (8 x 128256). */
    .least_tile_quads = 1024,
    .most_useful_blocks = 8,
};
