/* The arguments of the sampling kernels, as plain data that compiles as C, as CUDA and under NVRTC.
 * docs/gpu-kernels.md explains the terms. */
#ifndef RK_CUDA_SAMPLE_JOB_H
#define RK_CUDA_SAMPLE_JOB_H

#include "kernels/cuda/device/job.h"
#include "kernels/drafts.h"

enum {
    RK_SHORT_TOP_N = RK_THREADS, /* the largest top n that needs no top-k launch */

    RK_QUAD = 4,                      /* tokens whose scores fill one vector */
    RK_TILE_STEP = 4 * RK_THREADS,    /* quads: a tile's memory is a multiple of this */
    RK_TILE_QUADS = 7 * RK_TILE_STEP, /* the largest tile: under 32 quads for each thread */
    RK_TILE_FIXED_BYTES = 11264,      /* of shared memory, beside the tile */
    RK_TILE_RESIDENT_BLOCKS = 3,      /* on a multiprocessor */

    RK_OCTET = 8,                /* streamed tokens that a thread loads together */
    RK_CHUNK = 32,               /* streamed tokens that share a peak */
    RK_BATCH_BYTES = 16 << 10,   /* of logits, that a streaming block has in flight */
    RK_STREAM_STEP = RK_THREADS, /* chunks: a slice's memory is a multiple of this */
    RK_STREAM_CHUNKS = 8192,     /* the longest slice */
    RK_CHUNK_BYTES = 6,          /* of shared memory, for each chunk */
    RK_CHUNKS_FIXED_BYTES = 64,  /* and before them */
    RK_STREAM_MOST = 100,        /* the largest top_k or top n that is streamed */
    RK_STREAM_RESIDENT_BLOCKS = 4,
    RK_MOST_MARKS = 64, /* of a launch */
};

/* The parameters that each row has. Those before RK_ROW_POSITION may be by slot. */
typedef enum rk_row_field {
    RK_ROW_REPETITION,
    RK_ROW_FREQUENCY,
    RK_ROW_PRESENCE,
    RK_ROW_TEMPERATURE,
    RK_ROW_MIN_P,
    RK_ROW_TOP_P,
    RK_ROW_FLAGS,
    RK_ROW_TOP_K,
    RK_ROW_SEED,
    RK_ROW_POSITION,
    RK_ROW_BIAS_BEGIN,
    RK_ROW_BIAS_END,
    RK_ROW_HISTORY_BEGIN,
    RK_ROW_HISTORY_END,
    RK_ROW_FIELDS,
} rk_row_field;

/* One parameter for all rows. Row r has `values[r * stride]`, or `bits` if `values` is NULL. */
typedef struct rk_column {
    const void *values;
    union {
        rk_u64 stride, bits;
    };
} rk_column;

/* Row r begins at `words[r * stride]`. */
typedef struct rk_word_rows {
    const rk_u32 *words;
    rk_u64 stride;
} rk_word_rows;

/* The entries of a bias or a history, for all rows. */
typedef struct rk_token_list {
    const int *tokens;
    const rk_u32 *values;
    rk_u64 length;
} rk_token_list;

/* Where a launch marks which of its rows suit streaming, for the forecast of the next. */
typedef struct rk_marks {
    volatile rk_u8 *suited; /* in pinned host memory, or NULL */
    rk_u64 known;           /* a bit for each mark that is set now */
    rk_u32 shuns_greedy;    /* greedy rows are quicker in tiles, so they do not count */
    rk_u32 spacing_log2;    /* of the rows that have a mark */
} rk_marks;

typedef enum rk_logit_type { RK_LOGITS_F32, RK_LOGITS_F16, RK_LOGITS_BF16 } rk_logit_type;

/* A job of `sample` or of `verify`. Its grid has a row for each node of each request. What every
 * row needs comes first, since a kernel waits for each 64 bytes that it touches. */
typedef struct rk_sample_job {
    const char *logits;
    rk_u64 row_bytes;
    rk_u32 vocabulary;
    rk_u32 narrow_fields; /* a bit for each column whose values have 4 bytes, and not 8 */
    rk_u8 index_bytes;
    rk_u8 fresh_seeds; /* the seed's column holds the entropy */
    rk_u8 type;        /* an rk_logit_type */
    rk_u8 verifies, has_slots, has_asked, has_marks;
    rk_u8 has_lists;       /* a mask, a bias or a history */
    rk_u8 has_tables;      /* dense counts or drafts, and a penalty for them */
    rk_u8 edited;          /* either, so that a score may differ from its logit */
    rk_u8 shows_logprobs;  /* or ranks */
    rk_u8 shows_survivors; /* as kept tokens, filtered logits or probabilities */
    void *out_tokens;
    int *out_status;
    rk_u64 *out_seeds;
    rk_column columns[RK_ROW_FIELDS];

    rk_u32 top_n, kept_n;
    rk_marks marks;
    rk_drafts drafts;
    rk_integers slots;
    rk_u64 slot_count;
    rk_word_rows mask, prompt, counts;
    rk_token_list bias, history;
    rk_integers asked;
    void *out_ranks, *out_top_tokens, *out_kept_tokens, *out_kept_counts, *out_counts, *out_nodes;
    float *out_logprobs, *out_top_logprobs, *out_asked_logprobs;
    float *out_filtered_logits, *out_probabilities;
    /* Every token's rank and log-probability, in scratch, if the top n is longer than
     * RK_SHORT_TOP_N. Otherwise NULL. */
    rk_u32 *all_ranks;
    float *all_logprobs;
} rk_sample_job;

/* Whether it only draws a token from each row as that lies, as most jobs do. */
RK_SHARED int rk_is_plain(const rk_sample_job *job) {
    return !(job->verifies | job->has_slots | job->has_asked | job->edited | job->shows_logprobs |
             job->shows_survivors);
}

/* How a row is divided among blocks that stream it. */
typedef struct rk_slicing {
    rk_u32 chunks;      /* in a block's slice */
    rk_u32 looks_ahead; /* the blocks are too few to keep the memory busy, so they prefetch */
} rk_slicing;

/* How many chunks a slice of so many has memory for. */
RK_SHARED rk_u32 rk_slice_room(rk_u32 chunks) {
    return (chunks + RK_STREAM_STEP - 1) / RK_STREAM_STEP * RK_STREAM_STEP;
}

#endif
