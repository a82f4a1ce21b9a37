/* What an operation is: the types that librankd, the daemon and the kernels have in common.
 *
 * An argument struct begins with its own size, so that it can grow, and a zeroed field means the
 * default. Write `rankd_topk_args args = {.size = sizeof args, ...}` and name only what you need.
 * Every array must be aligned to its element (to 8 bytes for 16-byte values). */
#ifndef RANKD_TYPES_H
#define RANKD_TYPES_H

#include "rankd_sample_codes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RANKD_DEFAULT_ADDRESS "unix:/run/rankd/rankd.sock"

/* X(name, code, whether the same request may succeed later, text) */
#define RANKD_STATUS_TABLE(X)                            \
    X(OK, 0, false, "success")                           \
    X(INVALID_ARGUMENT, 1, false, "invalid argument")    \
    X(MALFORMED, 2, false, "malformed frame or message") \
    X(UNSUPPORTED, 3, false, "not supported")            \
    X(NOT_FOUND, 4, false, "not found")                  \
    X(TOO_LARGE, 5, false, "past a limit")               \
    X(BUSY, 6, true, "busy")                             \
    X(OUT_OF_MEMORY, 7, true, "out of memory")           \
    X(CANCELLED, 8, false, "cancelled")                  \
    X(DEADLINE_EXCEEDED, 9, true, "deadline exceeded")   \
    X(UNAVAILABLE, 10, true, "daemon unavailable")       \
    X(DEVICE_FAULT, 11, true, "device fault")            \
    X(PERMISSION_DENIED, 12, false, "permission denied") \
    X(INTERNAL, 13, false, "internal error")             \
    X(ABORTED, 14, false, "an earlier step failed")      \
    X(DATA_LOSS, 15, false, "an input was lost")

typedef enum rankd_status {
#define RANKD_X(name, code, retryable, text) RANKD_##name = (code),
    RANKD_STATUS_TABLE(RANKD_X)
#undef RANKD_X
} rankd_status;

/* Every call that can fail takes an optional pointer to one of these, and writes it on failure. */
typedef struct rankd_error {
    rankd_status status;
    char message[380]; /* what was wrong, with the value, and what would work */
} rankd_error;

/* X(name, code, spelling, bytes) */
#define RANKD_DTYPE_TABLE(X) \
    X(U8, 1, "u8", 1)        \
    X(I8, 2, "i8", 1)        \
    X(U16, 3, "u16", 2)      \
    X(I16, 4, "i16", 2)      \
    X(U32, 5, "u32", 4)      \
    X(I32, 6, "i32", 4)      \
    X(U64, 7, "u64", 8)      \
    X(I64, 8, "i64", 8)      \
    X(F16, 9, "f16", 2)      \
    X(BF16, 10, "bf16", 2)   \
    X(F32, 11, "f32", 4)     \
    X(F64, 12, "f64", 8)

typedef enum rankd_dtype {
    RANKD_DTYPE_UNSET = 0,
#define RANKD_X(name, code, spelling, bytes) RANKD_##name = (code),
    RANKD_DTYPE_TABLE(RANKD_X)
#undef RANKD_X
} rankd_dtype;

typedef enum rankd_engine {
    RANKD_ENGINE_AUTO = 0,
    RANKD_ENGINE_CUDA = 1,
    RANKD_ENGINE_CPU = 2,
} rankd_engine;

typedef enum rankd_layout {
    RANKD_LAYOUT_UNSET = 0, /* RANKD_LAYOUT_ARRAY */
    RANKD_LAYOUT_ARRAY = 1,
    RANKD_LAYOUT_ROWS = 2,
    RANKD_LAYOUT_SEGMENTS = 3,
} rankd_layout;

/* How the keys divide into rows, which are ranked independently. All sizes count elements. */
typedef struct rankd_shape {
    rankd_layout layout;
    uint64_t rows;          /* rows and segments: how many */
    uint64_t length;        /* rows: of one row; array and segments: of the whole array */
    uint64_t stride;        /* rows: from one row's start to the next; by default `length` */
    const int64_t *offsets; /* segments: rows + 1 of them; row r is [offsets[r], offsets[r + 1]) */
    /* Segments, for librankd_kernels alone, which plans without reading the offsets: a promise that
     * no segment is longer. By default `length`. The daemon measures this itself. */
    uint64_t longest;
} rankd_shape;

static inline rankd_shape rankd_array(uint64_t length) {
    rankd_shape shape = {RANKD_LAYOUT_ARRAY, 0, length, 0, NULL, 0};
    return shape;
}

static inline rankd_shape rankd_rows(uint64_t rows, uint64_t length, uint64_t stride) {
    rankd_shape shape = {RANKD_LAYOUT_ROWS, rows, length, stride, NULL, 0};
    return shape;
}

static inline rankd_shape rankd_segments(const int64_t *offsets, uint64_t rows, uint64_t length) {
    rankd_shape shape = {RANKD_LAYOUT_SEGMENTS, rows, length, 0, offsets, 0};
    return shape;
}

/* A stable sort of each row. Ask for any mix of the three outputs. They are laid out like the keys,
 * and their elements outside every row are not written. `out_keys` may equal `keys`, and
 * `out_values` may equal `values`; no other overlap with an output is allowed. */
typedef struct rankd_sort_args {
    size_t size;
    rankd_shape shape;
    rankd_dtype dtype;
    rankd_dtype index_type; /* RANKD_I64 (the default) or RANKD_I32 */
    uint32_t value_bytes;   /* of one value: 1, 2, 4, 8 or 16 */
    bool descending;
    const void *keys;
    const void *values; /* carried along with the keys, and laid out like them */
    void *out_keys;
    void *out_indices; /* where in its row each sorted key came from */
    void *out_values;
    /* For one array in the daemon: its length is read here when the request's turn comes, so that
     * it can be an earlier step's count. The shape then gives the most that it may be. */
    const int64_t *length_from;
} rankd_sort_args;

/* Whether the same keys always give the same set of winners. Given with a tie-break, or not at all.
 */
typedef enum rankd_determinism {
    RANKD_DETERMINISM_UNSET = 0, /* RANKD_DETERMINISM_GPU_TO_GPU */
    RANKD_DETERMINISM_GPU_TO_GPU = 1,
    RANKD_DETERMINISM_RUN_TO_RUN = 2,
    RANKD_DETERMINISM_NOT_GUARANTEED = 3,
} rankd_determinism;

/* Which of the keys that equal the k-th win. A preference needs RANKD_DETERMINISM_GPU_TO_GPU. */
typedef enum rankd_tie_break {
    RANKD_TIE_BREAK_UNSET = 0, /* RANKD_TIE_BREAK_PREFER_SMALLER_INDEX */
    RANKD_TIE_BREAK_PREFER_SMALLER_INDEX = 1,
    RANKD_TIE_BREAK_PREFER_LARGER_INDEX = 2,
    RANKD_TIE_BREAK_UNSPECIFIED = 3,
} rankd_tie_break;

/* How the winners are arranged. */
typedef enum rankd_ordering {
    RANKD_ORDERING_UNSET = 0,         /* RANKD_ORDERING_STABLE_SORTED */
    RANKD_ORDERING_STABLE_SORTED = 1, /* best first, equal keys in input order */
    RANKD_ORDERING_SORTED = 2,        /* best first */
    RANKD_ORDERING_UNSORTED = 3,
} rankd_ordering;

/* Maps row r's index i to `table[r * stride + i / size] * size + i % size`. The result is -1 if the
 * table has no such row or entry, if the entry is negative, or if the index type cannot hold it. */
typedef struct rankd_pages {
    const int32_t *table;
    uint64_t width;      /* the entries in a row of the table */
    uint64_t stride;     /* 0 gives every row the same ones */
    uint64_t size;       /* the keys in a page: a power of two, by default 1 */
    const int32_t *rows; /* row r uses the table's row `rows[r]`, in place of row r */
    uint64_t count;      /* with `rows`: how many rows the table has */
} rankd_pages;

/* The k largest or smallest keys of each row. Ask for any mix of the outputs. Each holds `width`
 * elements a row, packed; a row with fewer results is padded with index -1 and zero bytes. */
typedef struct rankd_topk_args {
    size_t size;
    rankd_shape shape;
    rankd_dtype dtype;
    rankd_dtype index_type; /* RANKD_I64 (the default) or RANKD_I32 */
    uint32_t value_bytes;   /* of one value: 1, 2, 4, 8 or 16 */
    bool smallest;
    rankd_determinism determinism;
    rankd_tie_break tie_break;
    rankd_ordering ordering;
    uint64_t k;
    uint64_t width;       /* by default k; enough for every row's results */
    const int64_t *row_k; /* one k a row, in place of `k` */
    const void *keys;
    const void *values; /* carried along with the keys, and laid out like them */
    void *out_keys;
    void *out_indices; /* relative to the row */
    void *out_values;
    int64_t *out_counts;        /* one a row: the smaller of its k and its length */
    const int64_t *length_from; /* as in rankd_sort_args */

    /* Padded rows: only `lengths[r]` keys of row r are ranked, from its key `starts[r]` on, and
     * indices count from there. Both are clamped to the row, and either may be left out. */
    const int32_t *starts, *lengths;
    const int32_t *shifts; /* one a row: added to its indices, before any page table maps them */
    rankd_pages pages;
} rankd_topk_args;

/* A sampling parameter: row r has `values[r * stride]`. So stride 0 gives every row the same value,
 * and NULL gives every row the default. */
typedef struct rankd_f32s {
    const float *values;
    uint64_t stride;
} rankd_f32s;

typedef struct rankd_u32s {
    const uint32_t *values;
    uint64_t stride;
} rankd_u32s;

typedef struct rankd_i32s {
    const int32_t *values;
    uint64_t stride;
} rankd_i32s;

typedef struct rankd_i64s {
    const int64_t *values;
    uint64_t stride;
} rankd_i64s;

typedef struct rankd_u64s {
    const uint64_t *values;
    uint64_t stride;
} rankd_u64s;

/* Row r may draw token t if bit t % 32 of `words[r * stride + t / 32]` is 1. */
typedef struct rankd_mask {
    const int32_t *words;
    uint64_t width;  /* the words in a row, which must cover the vocabulary */
    uint64_t stride; /* 0 gives every row the same mask */
} rankd_mask;

/* In these two, row r has entries [offsets[r], offsets[r + 1]), with strictly rising tokens. */
typedef struct rankd_bias {
    const int64_t *offsets; /* rows + 1 of them */
    const int32_t *tokens;
    const float *values; /* added to the logits; -inf rules a token out */
    uint64_t length;     /* of `tokens` and of `values` */
} rankd_bias;

typedef struct rankd_history {
    const int64_t *offsets; /* rows + 1 of them */
    const int32_t *tokens;
    const int32_t *counts; /* how often each was generated; 0 for one that is only in the prompt */
    uint64_t length;       /* of `tokens` and of `counts` */
} rankd_history;

/* Row r takes its parameters and its counts from slot `values[r]`, in place of slot r. */
typedef struct rankd_slots {
    const void *values;
    rankd_dtype dtype; /* RANKD_I64 (the default) or RANKD_I32 */
    uint64_t count;    /* of the slots that the parameters and the counts have */
} rankd_slots;

/* A history as dense tables. Either may be left out. */
typedef struct rankd_counts {
    const int32_t *generated; /* how often slot s generated token t, at [s * stride + t] */
    uint64_t stride;          /* 0 gives every slot the same counts */
    rankd_mask prompt;        /* a bit for each token that is in the slot's prompt */
} rankd_counts;

/* Row r has the `width` integers from `values[r * stride]` on. */
typedef struct rankd_integers {
    const void *values;
    rankd_dtype dtype; /* RANKD_I64 (the default) or RANKD_I32 */
    uint64_t width;
    uint64_t stride; /* 0 gives every row the same ones */
} rankd_integers;

/* The drafts that rankd_verify() checks. A request with n drafts has n + 1 nodes, each with a row
 * of logits: node 0 comes before any draft, and node j + 1 comes after draft j. */
typedef struct rankd_drafts {
    uint64_t requests;
    rankd_integers tokens;  /* a row for each request, padded with -1 */
    rankd_integers parents; /* the earlier draft that each follows, or -1; by default a chain */
    /* Request q has the rows of logits from starts[q] up to starts[q + 1]. By default each has
     * `tokens.width` + 1 rows. */
    const int32_t *starts;
} rankd_drafts;

#define RANKD_MAX_VOCABULARY ((uint64_t)1 << 23)
#define RANKD_MAX_DRAFTS 255

/* Draws one token for each row of logits, as docs/sampling.md defines. A row that fails gets token
 * -1 and a status of its own, and the request still succeeds: never let -1 reach an embedding. */
typedef struct rankd_sample_args {
    size_t size;
    rankd_shape shape;      /* one array or rows; the length is the vocabulary */
    rankd_dtype dtype;      /* RANKD_F32, RANKD_F16 or RANKD_BF16 */
    rankd_dtype index_type; /* of tokens and ranks: RANKD_I64 (the default) or RANKD_I32 */
    const void *logits;

    rankd_mask mask;
    rankd_bias bias;
    rankd_history history;  /* what the three penalties apply to */
    rankd_f32s repetition;  /* default 1 */
    rankd_f32s frequency;   /* default 0 */
    rankd_f32s presence;    /* default 0 */
    rankd_f32s temperature; /* default 1; 0 is greedy */
    rankd_f32s min_p;       /* default 0 */
    rankd_i64s top_k;       /* default 0; off unless it is from 1 to the vocabulary */
    rankd_f32s top_p;       /* default 1 */
    rankd_u32s flags;       /* RANKD_SAMPLE_*; default none */
    rankd_u64s seed;        /* by default each row gets a fresh one */
    rankd_u64s position;    /* which of the seed's random numbers to use; default 0 */
    /* For librankd_kernels alone: where fresh seeds come from. By default it is random for each
     * launch, but a graph replays the one that it captured. The daemon sets this itself. */
    uint64_t entropy;

    /* One a row. Ask for any mix that includes the tokens. */
    void *out_tokens;
    int32_t *out_status; /* a rankd_row_status */
    uint64_t *out_seeds;
    float *out_logprobs; /* of the drawn token */
    void *out_ranks;     /* of the drawn token; the best has rank 1 */

    /* The best tokens of each row, best first: the smaller of `top_n` and the vocabulary, packed.
     * A row with fewer is padded with -1 and -inf. */
    uint64_t top_n;
    void *out_top_tokens;
    float *out_top_logprobs;

    /* An engine's state, read as it lies. `position` is always by row, and never by slot. */
    rankd_slots slots;
    rankd_counts counts;                          /* in place of `history` */
    rankd_i32s top_k_i32, seed_i32, position_i32; /* each in place of its 64-bit form */

    /* Tokens whose log-probabilities are wanted, padded with -1. */
    rankd_integers asked;
    float *out_asked_logprobs; /* `asked.width` a row, packed */

    /* The survivors by rising id, `kept_n` a row, padded with -1; and how many there are in all. */
    uint64_t kept_n;
    void *out_kept_tokens, *out_kept_counts;

    /* One for each token, packed. A token that does not survive gets -inf and 0. */
    float *out_filtered_logits; /* its score over the temperature */
    float *out_probabilities;

    /* For rankd_verify() alone. There `out_tokens` and `out_nodes` have `drafts.tokens.width` + 1
     * places for each request, padded with -1. */
    rankd_drafts drafts;
    void *out_counts; /* of a request's tokens: 1 more than the drafts that it accepted */
    void *out_nodes;  /* the node at which each token was drawn */
} rankd_sample_args;

/* Draws each request's tokens for as long as they equal its drafts. The shape counts all rows of
 * logits, and the mask has a row for each. The other inputs, the status and the seed are for each
 * request, and the outputs that describe a distribution are for each of its nodes. */
typedef rankd_sample_args rankd_verify_args;

/* Three words of shared memory that tie a request to a CUDA stream. rankd.h explains them. */
typedef struct rankd_fence {
    uint32_t *ready, *done, *status;
    uint32_t ready_value, done_value;
} rankd_fence;

/* "BAD_TOP_P" and "top_p must be from 0 to 1". Never NULL. */
const char *rankd_row_status_name(rankd_row_status status);
const char *rankd_row_status_text(rankd_row_status status);

/* "INVALID_ARGUMENT" and "invalid argument". Never NULL. */
const char *rankd_status_name(rankd_status status);
const char *rankd_status_text(rankd_status status);
/* Whether the same request may succeed later. */
bool rankd_status_retryable(rankd_status status);

/* "f32" and 4; NULL and 0 for what is no key type. */
const char *rankd_dtype_name(rankd_dtype dtype);
size_t rankd_dtype_bytes(rankd_dtype dtype);

/* "auto", "cuda" or "cpu"; NULL for anything else. */
const char *rankd_engine_name(rankd_engine engine);

#ifdef __cplusplus
}
#endif
#endif
