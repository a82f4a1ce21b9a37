/* The arguments of the top-k kernels, and the sizes that all kernels share, as plain data that
 * compiles as C, as CUDA and under NVRTC. docs/gpu-kernels.md explains the routes and their terms.
 */
#ifndef RK_CUDA_JOB_H
#define RK_CUDA_JOB_H

#include "kernels/padded_rows.h"

#ifndef __CUDACC__
#include <math.h>
#endif

/* The sizes that the kernels are compiled for. The choices that can vary are in tuning.c. */
enum {
    RK_WARP = 32,
    RK_VECTOR_BYTES = 16,
    RK_WARP_LONGEST = 256, /* keys in a row of the warp route */
    RK_SELECT_THREADS = 512,
    RK_SELECT_VECTORS = 4,      /* vectors that a thread loads from each tile */
    RK_SELECT_DEEP_VECTORS = 8, /* the same, if a block has its own multiprocessor */
    RK_SELECT_MIN_GROUPS = 64,
    RK_SELECT_MAX_K = RK_SELECT_THREADS / 2,
    RK_SHORTLIST_BYTES = 16384,
    RK_CUT_THREADS = 1024, /* the most in a block, and half as many for keys of 64 bits */
    RK_CUT_BINS_EACH = 4,  /* for each thread */
    RK_CUT_TIES = 256,     /* the most keys of one bin that are ranked by comparing them */
    RK_CUT_HELD_KEYS = 32, /* in each thread's registers, and half as many of 64 bits */
    RK_CUT_BINS_AT = 1408, /* bytes into the dynamic shared memory */
    RK_FEWEST_SAMPLED_VECTORS = 128,
    RK_SAMPLED_EACH = 4,    /* vectors that a thread holds at most, and twice as many of 64 bits */
    RK_GUESS_THREADS = 512, /* in the block that guesses for the sift route */
    RK_GUESS_VECTORS = RK_GUESS_THREADS * RK_SAMPLED_EACH,
    RK_THREADS = 256, /* in a block of every other kernel */
    RK_WARPS = RK_THREADS / RK_WARP,
    RK_DIGIT_BITS = 8,
    RK_DIGITS = 1 << RK_DIGIT_BITS,
    RK_MOST_JOBS = 64, /* in one launch */
};

/* A rankd_shape whose longest row is known. */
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
    rk_u64 most; /* the most results in any row: the least of k, the width and the longest row */
    rk_u64 width;
    const long long *row_k;
    long long *out_counts;
    const int *starts, *lengths;
    rk_paging paging;
    rk_u32 prefer_larger;
    rk_u32 is_irregular; /* whether it has offsets, `row_k`, starts or lengths */
} rk_topk_job;

/* The parameters of a Selector (topk/select.cuh). Requires k < groups <= quota <= share <=
 * RK_SELECT_THREADS, and quota <= crowded <= the shortlist's capacity. */
typedef struct rk_selection {
    rk_u32 groups;      /* the number of groups whose maxima give a bound: a power of two */
    rk_u32 quota;       /* entries that a trimmed shortlist may hold */
    rk_u32 share;       /* entries that a block hands over to be merged */
    rk_u32 crowded;     /* entries past which the shortlist is trimmed */
    rk_u32 slice;       /* positions of a row that one block reads: whole vectors */
    rk_u32 bound_tiles; /* 0 forces the fallback, in which no bound is computed from a tile */
} rk_selection;

/* The parameters of the block and sieve routes. Fields that end in `_at` are byte offsets into the
 * dynamic shared memory. */
typedef struct rk_cutting {
    rk_u32 slots_at, entries_at, indices_at, keys_at, shared_bytes;
    rk_u32 capacity;      /* of the list of candidates: a multiple of 4 */
    rk_u32 uncut_longest; /* keys: the sieve cuts a row this short without a guess */
    rk_u32 spacing_log2;  /* of the sampled vectors, as far as `most_sampled` allows */
    rk_u32 most_sampled;  /* vectors: a power of two */
    rk_u32 prefetched;    /* bytes of each padded row */
    rk_u32 sorted;
    rk_u32 writes_bare_indices; /* of 32 bits, unsorted and unmapped, and no other output */
    rk_u32 trusts_guess;        /* 0 forces the fallback */
} rk_cutting;

/* Where the bins end in that memory. There is a spare one for each lane. */
RK_SHARED rk_u32 rk_cut_bins_end(rk_u32 threads) {
    return RK_CUT_BINS_AT + (threads * RK_CUT_BINS_EACH + RK_WARP) * (rk_u32)sizeof(rk_u32);
}

/* How many vectors are sampled from a row of that many: a power of two. */
RK_SHARED rk_u32 rk_vectors_sampled(rk_u32 vectors, rk_u32 spacing_log2, rk_u32 most) {
    const rk_u32 fewest =
        ((vectors ? vectors - 1 : 0) >> spacing_log2) | (RK_FEWEST_SAMPLED_VECTORS - 1);
#ifdef __CUDA_ARCH__
    const rk_u32 sampled = 0x80000000U >> (__clz(fewest) - 1);
#else
    const rk_u32 sampled = 0x80000000U >> (__builtin_clz(fewest) - 1);
#endif
    return sampled < most ? sampled : most;
}

/* A Poisson variable with this mean reaches the result less than once in ten million times. */
RK_SHARED float rk_rarely_reached(float mean) {
#ifdef __CUDA_ARCH__
    return mean + 5.2F * mean * rsqrtf(mean + 1e-9F) + 6; /* an exact root takes a subroutine */
#else
    return mean + 5.2F * sqrtf(mean) + 6;
#endif
}

/* How many samples should reach a bar, so that k keys of the row almost certainly do. */
#ifdef __CUDACC__
static __device__ __forceinline__ rk_u32 rk_samples_wanted(rk_u32 k, rk_u32 length,
                                                           rk_u32 samples) {
    return (rk_u32)rk_rarely_reached(__fdividef((float)k * (float)samples, (float)(length | 1)));
}
#endif

/* How many more may reach it, which saves finding it exactly. */
RK_SHARED rk_u32 rk_samples_spare(rk_u32 wanted) {
    return wanted / 8 + 2;
}

/* How many keys of a chunk fall in each of two classes. */
typedef struct rk_tally {
    rk_u64 of[2];
} rk_tally;

/* The state of one row's radix select, which passes from kernel to kernel. Starts zeroed. */
typedef struct rk_radix_state {
    rk_u64 bar[2]; /* an entry: what a key must reach to be listed */
    rk_u64 histogram[RK_DIGITS];
    rk_u64 prefix; /* the leading digits of the k-th rank */
    rk_u64 above;  /* keys whose leading digits are greater, so that they all win */
    rk_u64 ties;   /* keys that have the prefix */
    rk_u32 listed, finished_blocks;
} rk_radix_state;

/* The radix route's scratch. */
typedef struct rk_radix_job {
    rk_radix_state *states;
    rk_tally *tallies; /* of each chunk */
    void *ranks;       /* of the winners, in rows of `most` zeroed slots */
    rk_u64 *ordinals;  /* the winners' indices plus one, so that 0 means an empty slot */
    /* Each chunk's entries that reach the bar, or NULL. */
    void *lists;
    rk_u32 *list_lengths;
    rk_u32 list_room, sampled_vectors;
} rk_radix_job;

/* How a row of logits is divided among blocks that hold it in shared memory. In each stage every
 * block takes one tile. */
typedef struct rk_tiling {
    rk_u32 quads;     /* in a tile */
    rk_u32 stages;    /* with just one, the row stays in shared memory */
    rk_u32 shortcuts; /* 0 forces the fallback: no shortlist, no guess and no approximation */
} rk_tiling;

/* The jobs of a shared launch. Job i has the rows of the grid from ends[i - 1] to ends[i]. */
typedef struct rk_job_table {
    const void *jobs;
    rk_u32 ends[RK_MOST_JOBS]; /* unused ones are ~0 */
} rk_job_table;

#endif
