/* One case's arrays on the GPU, and the check of what some work leaves in them. */
#ifndef RK_BENCH_TRIAL_H
#define RK_BENCH_TRIAL_H

#include "tests/bench/cuda/cases.h"
#include "tests/bench/cuda/timing.h"

/* The rows of every set, one set after another. An array that the case lacks has no data. */
typedef struct array {
    char *data;
    size_t item_bytes;
    uint64_t width; /* items in a row, or 0 for ragged rows */
} array;

enum { OUT_KEYS, OUT_INDICES, OUTPUTS };

/* The sets of inputs repeat a pool of distinct rows. Only the pool's rows need the oracle, and a
 * repeated row must give the same answer as its original. */
typedef struct layout {
    uint64_t sets, pool_rows;
    uint64_t count, longest; /* keys in one set, and in a row */
    int64_t *offsets;        /* of the pool's rows and of one set's; the caller frees them */
} layout;

layout layout_of(const bench_case *of);

typedef struct trial {
    const bench_case *of;
    layout rows;
    const char *pool;
    int64_t *device_offsets;
    int32_t *lengths, *device_lengths; /* attention: of one set's rows */
    array keys, places;                /* a sort's values are each key's place in its row */
    array outputs[OUTPUTS];
    uint64_t right_digest; /* of the last answer that passed */
} trial;

/* Whether it is a top-k as attention has it. */
bool is_attention(const bench_case *of);

/* There is one trial at a time: the next takes over its memory. */
void trial_init(trial *run, const bench_case *of);
void trial_fini(trial *run);

void *in_set(const trial *run, array of, size_t set);

/* One row's keys and outputs, in host memory. `number` is its place in the pool. */
typedef struct row_answer {
    uint64_t number, length;
    const void *keys;
    void *outputs[OUTPUTS];
} row_answer;

/* It may be called on several threads at once. */
typedef bool row_judge(const trial *run, const void *context, const row_answer *row,
                       rankd_error *why);

/* Runs the work on poisoned outputs, and judges every row of the pool and of the first set.
 * `judge` gets the work's context. */
bool trial_check(trial *run, const timed_work *work, row_judge *judge, rankd_error *why);

/* The oracle's verdicts on a row, or those of long_row.h on a long one. */
bool judge_sort_row(const trial *run, const row_answer *row, rankd_error *why);
bool judge_topk_row(const trial *run, const row_answer *row, rankd_ordering ordering,
                    rankd_error *why);

/* Asks for the default mode if `ordering` is stable, and otherwise promises nothing about ties. */
void set_topk_mode(rankd_topk_args *args, rankd_ordering ordering);

#endif
