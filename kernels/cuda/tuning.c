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

    /* The sieve: blocks for each multiprocessor (64 x 128256, k 1024), the fewest keys for each,
     * and what a block prefetches while it guesses. */
    .sieve_blocks = 1,
    .sieve_slice_keys = 8192,
    .sieve_ahead_bytes = 64 << 10,
    /* A sample has one in so many keys, up to its limit (1 x 128256, k 1024). */
    .keys_per_sample = 32,
    /* Sifting must leave at most one in so many keys. */
    .sift_share = 16,

    /* Kernels that work by chunks: blocks for each multiprocessor, and the fewest keys for each. */
    .chunk_blocks = 6,
    .chunk_block_keys = 4096,

    /* Sorting. With more segments than this for each multiprocessor, the short ones get warps. */
    .sort_mixed_rows = 8,
    /* The most keys that one cluster splits (u32 x 2^16), and that one launch does (u32 x 2^22). */
    .sort_cluster_keys = 1 << 16,
    .sort_grid_keys = 1 << 22,
    /* Tiles shrink down to this to give every multiprocessor one (u32 x 2^18). */
    .sort_least_tile_keys = 2048,
    /* A part that is finished by counting is at most one in so many of a multiprocessor's keys
     * (f32 x 2^28). */
    .sort_dense_share = 2,
    /* Blocks for each multiprocessor. More even out the work and leave gaps sooner for other
     * streams' kernels, but cost time if they find none (65536 x 256; u32 x 2^28 for the others).
     */
    .sort_warp_blocks = 256,
    .sort_split_blocks = 16,
    .sort_bucket_blocks = 128,

    /* The least of a row of logits that is worth another block (1 x 50257), and the blocks past
     * which exchanges cost more than shorter tiles save (8 x 128256). */
    .least_tile_quads = 1024,
    .most_useful_blocks = 8,
};
