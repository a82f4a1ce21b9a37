/* The arguments of a sort by passes, and what its first kernel tells the others. Plain data.
 */
#ifndef RK_CUDA_SORT_PASSES_H
#define RK_CUDA_SORT_PASSES_H

#include "kernels/cuda/device/job.h"

enum {
    RK_PASSES = 4,                     /* one for each byte of a key */
    RK_PASS_MOST_KEYS = (1 << 30) - 1, /* so that a count and its kind fit an entry of the ledger */
    RK_PASS_THREADS = 512,
    RK_PASS_STEP = 4, /* a thread's items are a multiple of this */
    /* Of shared memory. Two usual tiles share a multiprocessor. A long one has it alone, and writes
     * longer runs (u32 x 2^28, with values). */
    RK_PASS_TILE_BYTES = 64 << 10,
    RK_PASS_LONG_TILE_BYTES = 160 << 10,
    RK_PASS_FIXED_BYTES = 25 << 10, /* at most, beside a tile */
    RK_PASS_GROUP = 16,             /* tiles */
    RK_PASS_MOST_GROUPED = RK_PASS_GROUP * (RK_PASS_GROUP + 1),
    RK_CENSUS_THREADS = RK_PASSES * RK_DIGITS,
};

/* All 0 before a sort. */
typedef struct rk_census {
    rk_u32 totals[RK_PASSES][RK_DIGITS]; /* the keys whose rank has each value of each byte */
    rk_u32 ones, zeros;                  /* the bits that are set, and clear, in any rank */
    rk_u32 claimed[RK_PASSES];           /* the tiles that each pass has begun */
} rk_census;

/* One row of 32-bit keys. Each may have a payload: a 32-bit value, or its index. */
typedef struct rk_passes_job {
    rk_key_order order;
    rk_u32 count, tiles;
    rk_u32 items; /* of a tile, for each thread */
    rk_u32 turns; /* the most tiles that one block takes */
    /* If not 0, each block takes one tile, and each pass has so many rows of a GroupLedger. */
    rk_u32 grouped_rows;
    rk_u32 in_place, out_payload_bytes;
    const rk_u32 *keys, *values; /* without values, the payloads are indices */
    rk_u32 *out_keys;            /* may be NULL if there are payloads */
    void *out_payloads;
    void *sides[2]; /* between passes, where a payload lies beside its key */
    rk_census *census;
    rk_u32 *ledger; /* [row][digit], as in ledger.cuh */
} rk_passes_job;

#endif
