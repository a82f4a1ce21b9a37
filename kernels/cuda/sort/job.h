/* The sort kernels' arguments, and the lists that one kernel leaves for the next. Plain data. */
#ifndef RK_CUDA_SORT_JOB_H
#define RK_CUDA_SORT_JOB_H

#include "kernels/cuda/device/job.h"

enum {
    RK_WARP_SORT_KEYS = 256,
    /* Two splits leave 2^28 uniform keys in buckets of 4096, give or take 300. */
    RK_BLOCK_SORT_KEYS = 4608,
    RK_BLOCK_SORT_THREADS = 256,
    RK_SPLIT_THREADS = 512,
    RK_SPLIT_RESIDENT_BLOCKS = 2, /* on a multiprocessor */
    RK_SPLIT_TILE_BYTES = 32768,  /* of ranks, which take at least 4 bytes each */
    RK_SPLIT_MOST_CHUNKS = 2048,
    /* Plain digits need a level for each byte of a key. These make up for guesses that fail. */
    RK_SPLIT_SPARE_LEVELS = 2,
    RK_SPLIT_MOST_LEVELS = 8 + RK_SPLIT_SPARE_LEVELS,
    RK_DIGITS_BYTES = 32, /* of the class in digits.cuh */
    RK_TABLE_CELLS = 1024,
    RK_SORT_MOST_PLANES = 8, /* two words of key, two of index and four of value */
    RK_DENSE_BITS = 16,
    RK_DENSE_BYTES = 4 << (RK_DENSE_BITS - 1), /* of shared memory */
    RK_DENSE_THREADS = 1024,
};

/* The buffers that elements move between: the input, two in the scratch, and the output. A position
 * means the same in all of them. */
typedef enum rk_side { RK_INPUT_SIDE, RK_PING, RK_PONG, RK_OUTPUT_SIDE, RK_SIDES } rk_side;

/* One plane on one side. A plane is one word, of up to 32 bits, of every element's key, index or
 * value. Element i's word is the `bytes` at `base + i * stride`.
 *
 * If `base` is NULL, an output is not wanted, and an input is made from the element's index: its
 * low word if `stride` is 0, and its high word if it is 1. */
typedef struct rk_words {
    char *base;
    rk_u32 bytes, stride;
} rk_words;

/* A range of a row that is too long for a block to sort. Its keys have the same digits at all the
 * levels so far. */
typedef struct rk_part {
    rk_u64 first, count, row_first;
    rk_u64 least, greatest; /* of the ranks with those digits */
    rk_u32 first_tile, side;
} rk_part;

/* A range of a row that is short enough for one block to sort. */
typedef struct rk_bucket {
    rk_u64 first;
    rk_u32 count, side;
} rk_bucket;

/* The lengths of the lists. Invalid offsets can make a list overflow, and it then counts as
 * empty. */
typedef struct rk_sort_lengths {
    rk_u64 tiles[RK_SPLIT_MOST_LEVELS], buckets, dense;
    rk_u32 taken[RK_SPLIT_MOST_LEVELS], dense_taken; /* tiles and parts that blocks have begun */
} rk_sort_lengths;

typedef struct rk_sort_job {
    rk_rows rows;
    rk_key_order order; /* lesser ranks go first */
    rk_u32 plane_count;
    /* For splitting. A level's tiles are grouped into chunks, and one block counts each chunk. */
    rk_u32 levels, tile_keys, in_place;
    rk_u32 most_tiles, most_buckets, most_dense;
    rk_u32 dense_keys; /* the most keys in a part that gets a counting sort, or 0 */
    rk_sort_lengths *lengths;
    rk_part *parts;       /* [level % 2][tile]: the part that a tile belongs to */
    void *digits;         /* [tile]: those of the part that begins with that tile */
    rk_u16 *table;        /* if not NULL, table.cuh chooses the first level's digits */
    rk_u32 *tile_counts;  /* [tile][digit]: the count from its chunk's start through the tile */
    rk_u64 *chunk_counts; /* [chunk][digit]: the count in the chunk; after the scan, before it */
    rk_bucket *buckets;
    rk_part *dense;
    /* Everything that the sort moves. The keys' planes come first. */
    rk_words planes[RK_SORT_MOST_PLANES][RK_SIDES];
} rk_sort_job;

#endif
