/* What the host tells a kernel. Plain data that compiles as C, as CUDA and under NVRTC. */
#ifndef RK_CUDA_JOB_H
#define RK_CUDA_JOB_H

#include "kernels/key_order.h"

/* The sizes that the kernels are compiled for. The choices that can vary are in tuning.c. */
enum {
    RK_WARP = 32,
    RK_VECTOR_BYTES = 16,
    RK_SELECT_THREADS = 512,
    RK_SELECT_VECTORS = 4,      /* that a thread loads of each tile */
    RK_SELECT_DEEP_VECTORS = 8, /* in a block that has a multiprocessor to itself */
    RK_SELECT_MIN_GROUPS = 64,
    RK_SELECT_MAX_K = RK_SELECT_THREADS / 2,
    RK_SHORTLIST_BYTES = 16384,
    RK_BLOCK_SORT_BYTES = 32768,
    RK_BLOCK_SORT_ITEMS = 4, /* a thread */
    RK_THREADS = 256,        /* in a block of every other kernel */
    RK_WARPS = RK_THREADS / RK_WARP,
    RK_DIGIT_BITS = 8,
    RK_DIGITS = 1 << RK_DIGIT_BITS,
};

/* A bounded rankd_shape. */
typedef struct rk_rows {
    const long long *offsets;
    rk_u64 count, length, stride, longest;
} rk_rows;

/* The arrays that sort and top-k have in common. */
typedef struct rk_job {
    rk_rows rows;
    rk_key_order order; /* a sort puts lesser ranks first; top-k picks the greatest */
    const void *keys, *values;
    void *out_keys, *out_indices, *out_values;
    rk_u32 key_bytes, index_bytes, value_bytes;
} rk_job;

typedef struct rk_topk_job {
    rk_job io;
    rk_u64 most; /* results in any row: within k, the width and the longest row */
    rk_u64 width;
    const long long *row_k;
    long long *out_counts;
    rk_u32 prefer_larger;
} rk_topk_job;

/* How a block selects. Requires k < groups <= quota <= share <= RK_SELECT_THREADS, and
 * quota <= crowded <= the shortlist's capacity. */
typedef struct rk_selection {
    rk_u32 groups;      /* whose maxima give a bound: a power of two */
    rk_u32 quota;       /* entries that a trimmed shortlist may hold */
    rk_u32 share;       /* entries that a block hands over to be merged */
    rk_u32 crowded;     /* entries past which the shortlist is trimmed */
    rk_u32 slice;       /* positions of a row that one block reads: whole vectors */
    rk_u32 bound_tiles; /* 0 forces the fallback: a tile's keys go in with no bound of their own */
} rk_selection;

/* How many keys of a chunk fall in each of two classes. */
typedef struct rk_tally {
    rk_u64 of[2];
} rk_tally;

/* A row's radix select so far. Starts zeroed. */
typedef struct rk_radix_state {
    rk_u64 histogram[RK_DIGITS];
    rk_u64 prefix; /* the leading digits of the k-th rank */
    rk_u64 above;  /* keys beyond the prefix, all of them winners */
    rk_u64 ties;   /* keys that share it */
    rk_u32 finished_blocks;
} rk_radix_state;

#endif
