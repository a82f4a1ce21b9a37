/* The constants that change the GPU kernels' speed and never their answer. In brackets is the
 * benchmark shape, as rows x length, that chose each value. */
#include "kernels/cuda/plan.h"

const rk_cuda_tuning rk_cuda_tuned = {
    /* Top-k gives each short row a warp if k times its length is at most this (65536 x 100, k 20).
     */
    .warp_work = 4096,

    /* The routes stream, cluster and split take a sorted top-k with a k up to the first value (1 x
     * 128256, k 50). In a large batch, a row needs the second for each winner (256 x 128256). Past
     * the third, they take twice that k, sorted or not (1 x 2^21, k 100). */
    .select_most_k = 64,
    .select_keys_per_winner = 2048,
    .select_long_bytes = 4 << 20,
    /* The smallest slice of a row that is worth a block of its own (1 x 128256). Past the second
     * value, slices are long enough that more blocks are worth the split route's second launch. */
    .slice_bytes = 16 << 10,
    .split_slice_bytes = 256 << 10,
    /* The share of the multiprocessors that clusters of more than two blocks can fill. A cluster
     * must lie within one GPC, and those differ in size (8 x 128256). */
    .cluster_fill_percent = 80,

    /* As percentages of k: a Selector's number of groups, before it is rounded up to a power of
     * two, and the length of a trimmed shortlist. More groups give a tighter bound but take longer
     * to rank (1 x 128256, k 50). */
    .groups_percent = 125,
    .quota_percent = 250,
    /* A shortlist is trimmed when it is this full. It must be at least 50 (64 x 128256, k 50). */
    .crowded_percent = 50,

    /* The longest row for the block route (64 x 32768), and the same if there are more rows than
     * multiprocessors (4096 x 8192), unless one key in `block_share` wins (1024 x 16384, k 2048).
     */
    .block_longest = 32768,
    .block_batch_longest = 8192,
    .block_share = 16,
    /* This route and the sieve prefetch the rows of a job up to this size (64 x 8192, ragged). */
    .most_prefetched_bytes = 2 << 20,

    /* The sieve route. A slice is worth a block from the first size on (1 x 131072). If the rows
     * differ in length, it is worth the most threads from the second (64 x 2^20). Past the third, a
     * few clusters are slower than the sift route (8 x 2^22, k 1000). */
    .sieve_slice_keys = 8192,
    .sieve_deep_slice_bytes = 1 << 20,
    .sieve_longest_slice_bytes = 2 << 20,
    /* A block's usual threads (256 x 131072). If blocks share multiprocessors, they have fewer,
     * with this many keys or winners for each (1024 x 32768). */
    .sieve_threads = 512,
    .sieve_keys_each = 128,
    .sieve_winners_each = 8,
    /* A guess samples one vector in 2^6, and at most this many (1 x 2^20). */
    .sample_spacing_log2 = 6,
    .most_sampled_vectors = 2048,
    /* The sift route is chosen only if at most one key in this many should reach its bar. */
    .sift_share = 16,

    /* The sift and radix routes: blocks for each multiprocessor, and the fewest keys for a
     * block. */
    .chunk_blocks = 6,
    .chunk_block_keys = 4096,

    /* Sorting. With more segments than this for each multiprocessor, each short segment gets a warp
     * and not a block. */
    .sort_mixed_rows = 8,
    /* The most keys for the cluster route (u32 x 2^16), and for the grid route (u32 x 2^22). */
    .sort_cluster_keys = 1 << 16,
    .sort_grid_keys = 1 << 22,
    /* Tiles shrink as far as this, so that every multiprocessor has one (u32 x 2^18). */
    .sort_least_tile_keys = 2048,
    /* One block does the counting sort of a part, so the part may have at most one multiprocessor's
     * share of the keys, divided by this (f32 x 2^28). */
    .sort_dense_share = 2,
    /* Blocks for each multiprocessor. More blocks balance the load and make room sooner for other
     * streams' kernels, but those that find no work waste time (65536 x 256 for the first value,
     * and u32 x 2^28 for the others). */
    .sort_warp_blocks = 256,
    .sort_split_blocks = 16,
    .sort_bucket_blocks = 128,
    /* The levels of 32-bit and of 64-bit keys that have launches of their own. Few keys reach the
     * others, so those share one launch, at half the speed. */
    .sort_narrow_levels = 3,
    .sort_wide_levels = 4,
    /* Passes take long tiles from these lengths on: the first if the keys have payloads (u32 x
     * 2^24), and the second if not (u32 x 2^28). */
    .sort_long_pass_keys = 20 << 20,
    .sort_long_bare_keys = 64 << 20,
    /* More of the smallest tiles than this lose to twice as large ones (u32 x 2^18). */
    .sort_most_small_tiles = 64,
    /* After so many tiles a block ends, which makes room for other streams' kernels. That costs 3%
     * (u32 x 2^28). */
    .sort_pass_turns = 6,
    /* Past this length, the census has two blocks on each multiprocessor. */
    .sort_double_census_keys = 8 << 20,

    /* Sampling. The smallest tile of logits that is worth a block of its own (1 x 50257), and the
     * most rows whose teams gain by having more than 8 blocks (1 x 128256 and 8 x 128256). */
    .least_tile_quads = 1024,
    .most_wide_teams = 4,

    /* Rows are streamed if there are more than this percentage of the teams with tiles that would
     * fit the GPU (bf16 32 x 128256 has the lower one, for long rows of 16 bits), and they are at
     * least so long (256 x 32000). Teams of at most so many blocks pack without gaps, and may fill
     * the GPU (80 x 50257). */
    .stream_wave_percent = 80,
    .stream_narrow_wave_percent = 60,
    .stream_least_vocabulary = 24 << 10,
    .most_packed_blocks = 4,
    /* A streaming team grows until there is this percentage of a block for each multiprocessor (64
     * x 262144), or its slices are this short. */
    .stream_fill_percent = 300,
    .stream_slice_tokens = 8192,
    /* The rows that are left over get this percentage of the teams that would fit. Clusters do not
     * pack perfectly, and a team that starts late delays the launch's end (bf16 64 x 151936). */
    .left_over_percent = 90,
};
