/* One case's arrays on the GPU, and the check of what some work leaves in them. */
#include "tests/bench/cuda/trial.h"

#include "proto/base/size.h"
#include "tests/bench/cuda/buffer.h"
#include "tests/bench/cuda/keys.h"
#include "tests/bench/cuda/long_row.h"
#include "tests/bench/cuda/parallel.h"
#include "tests/bench/cuda/passes.h"
#include "tests/bench/cuda/peer.h"
#include "tests/oracle/oracle.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_KEYS = 1 << 21, LONGEST_FOR_ORACLE = 1 << 20, POISON = 0xa5, SET_ALIGNMENT = 256 };

static struct { buffer keys, places, offsets, lengths, outputs[OUTPUTS]; } device, host;

layout layout_of(const bench_case *of) {
    const bench_shape *shape = &of->shape;
    uint64_t distinct = of->logits ? of->logits->rows : rk_ceil_div(POOL_KEYS, shape->length);
    uint64_t rows = shape->shortest ? shape->rows : rk_max(distinct, shape->rows);
    layout made = {.offsets = malloc((rows + 1) * sizeof(int64_t))};
    if (!made.offsets)
        abort();
    lay_out_rows(made.offsets, rows, shape->shortest ? shape->shortest : shape->length,
                 shape->length, shape->giant);
    for (uint64_t row = 0; row < shape->rows; row++)
        made.longest = rk_max(made.longest, (uint64_t)(made.offsets[row + 1] - made.offsets[row]));
    made.count = (uint64_t)made.offsets[shape->rows];
    made.sets = timing_sets(made.count * rankd_dtype_bytes(shape->dtype));
    made.pool_rows = shape->shortest ? shape->rows : rk_min(distinct, made.sets * shape->rows);
    return made;
}

static size_t set_bytes(const trial *run, array of) {
    uint64_t items =
        of.width ? run->of->shape.rows * of.width : rk_round_up(run->rows.count, SET_ALIGNMENT);
    return items * of.item_bytes;
}

static size_t bytes_before(const trial *run, array of, uint64_t row) {
    return (of.width ? row * of.width : (uint64_t)run->rows.offsets[row]) * of.item_bytes;
}

void *in_set(const trial *run, array of, size_t set) {
    return of.data ? of.data + set * set_bytes(run, of) : NULL;
}

static array make_array(const trial *run, buffer *kept, size_t item_bytes, uint64_t width) {
    array made = {NULL, item_bytes, width};
    made.data = on_device(kept, rk_round_up(run->rows.sets * set_bytes(run, made), SET_ALIGNMENT));
    return made;
}

static void repeat(const trial *run, array of, size_t period) {
    repeat_bytes(of.data, period, run->rows.sets * set_bytes(run, of));
}

static void make_keys(trial *run, uint64_t width) {
    const bench_case *of = run->of;
    run->keys = make_array(run, &device.keys, rankd_dtype_bytes(of->shape.dtype), width);
    size_t bytes = bytes_before(run, run->keys, run->rows.pool_rows);
    void *pool = of->logits ? of->logits->keys : on_host(&host.keys, bytes);
    if (!of->logits)
        fill_rows(pool, of->shape.dtype, of->kind, run->rows.offsets, run->rows.pool_rows);
    run->pool = pool;
    copy(run->keys.data, pool, bytes);
    repeat(run, run->keys, width ? bytes : set_bytes(run, run->keys));
}

bool is_attention(const bench_case *of) {
    return of->table == TABLE_ATTENTION || of->table == TABLE_FRESH;
}

/* Ragged lengths are uniform from 1 to the padded length. The outputs have room for the peers that
 * round their width up. */
static void prepare_attention(trial *run) {
    const bench_shape *shape = &run->of->shape;
    size_t bytes = shape->rows * sizeof(int32_t);
    run->lengths = on_host(&host.lengths, bytes);
    uint64_t random = 0;
    for (uint64_t row = 0; row < shape->rows; row++)
        run->lengths[row] = (int32_t)(shape->padded ? 1 + (keygen_next(&random) >> 32) *
                                                              shape->length / (1ULL << 32)
                                                    : shape->length);
    run->device_lengths = on_device(&device.lengths, bytes);
    copy(run->device_lengths, run->lengths, bytes);
    for (int i = shape->unsorted ? OUT_INDICES : OUT_KEYS; i < OUTPUTS; i++) {
        run->outputs[i] = make_array(run, &device.outputs[i],
                                     i == OUT_KEYS ? run->keys.item_bytes : sizeof(int32_t),
                                     rk_round_up(shape->k, PEER_WIDTH_MULTIPLE));
        run->outputs[i].width = shape->k;
    }
}

void trial_init(trial *run, const bench_case *of) {
    const bench_shape *shape = &of->shape;
    *run = (trial){.of = of, .rows = layout_of(of)};
    size_t offset_bytes = (shape->rows + 1) * sizeof(int64_t);
    run->device_offsets = on_device(&device.offsets, offset_bytes);
    copy(run->device_offsets, run->rows.offsets, offset_bytes);
    uint64_t width = shape->shortest ? 0 : shape->length;
    make_keys(run, width);
    if (is_attention(of)) {
        prepare_attention(run);
        return;
    }

    if (shape->indices || shape->values) {
        run->places = make_array(run, &device.places, sizeof(int32_t), width);
        require_cuda(number_places((int32_t *)run->places.data, run->rows.count,
                                   run->device_offsets, shape->rows),
                     "numbering the keys");
        repeat(run, run->places, set_bytes(run, run->places));
    }
    uint64_t out_width = of->table == TABLE_SORT ? width : shape->k;
    size_t item_bytes[OUTPUTS] = {
        [OUT_KEYS] = run->keys.item_bytes,
        [OUT_INDICES] =
            shape->indices || of->table != TABLE_SORT ? sizeof(int64_t) : run->places.item_bytes,
    };
    for (int i = 0; i < OUTPUTS; i++)
        if (item_bytes[i])
            run->outputs[i] = make_array(run, &device.outputs[i], item_bytes[i], out_width);
}

void trial_fini(trial *run) {
    free(run->rows.offsets);
}

typedef struct hearing {
    const trial *run;
    row_judge *judge;
    const void *context;
    char *outputs[OUTPUTS];
    atomic_bool failed;
    rankd_error *why; /* for the first to fail */
} hearing;

static void judge_rows(void *context, uint64_t first, uint64_t end) {
    hearing *self = context;
    const trial *run = self->run;
    for (uint64_t number = first; number < end && !self->failed; number++) {
        uint64_t twin = number % run->rows.pool_rows;
        row_answer row = {twin, (uint64_t)(run->rows.offsets[twin + 1] - run->rows.offsets[twin]),
                          .keys = run->pool + bytes_before(run, run->keys, twin)};
        if (run->lengths)
            row.length = (uint64_t)run->lengths[number % run->of->shape.rows];
        bool is_repeat = twin != number && !run->of->shape.padded;
        for (int i = 0; i < OUTPUTS; i++) {
            array output = run->outputs[i];
            if (!self->outputs[i])
                continue;
            row.outputs[i] = self->outputs[i] + bytes_before(run, output, number);
            is_repeat = is_repeat &&
                        memcmp(row.outputs[i], self->outputs[i] + bytes_before(run, output, twin),
                               output.width * output.item_bytes) == 0;
        }
        rankd_error why;
        if (!is_repeat && !self->judge(run, self->context, &row, &why) &&
            !atomic_exchange(&self->failed, true))
            *self->why = why;
    }
}

bool trial_check(trial *run, const timed_work *work, row_judge *judge, rankd_error *why) {
    uint64_t rows = rk_max(run->of->shape.rows, run->rows.pool_rows), digest = 1;
    size_t bytes[OUTPUTS];
    for (int i = 0; i < OUTPUTS; i++) {
        bytes[i] = rk_round_up(bytes_before(run, run->outputs[i], rows), sizeof digest);
        if (bytes[i])
            require_cuda(cudaMemset(run->outputs[i].data, POISON, bytes[i]), "poisoning");
    }
    for (size_t set = 0; set * run->of->shape.rows < rows; set++)
        work->call(work->context, set, NULL);
    require_cuda(cudaDeviceSynchronize(), run->of->name);

    for (int i = 0; i < OUTPUTS; i++)
        if (bytes[i])
            require_cuda(add_to_digest(run->outputs[i].data, bytes[i], &digest), "digesting");
    if (digest == run->right_digest)
        return true;

    hearing self = {run, judge, work->context, .why = why};
    for (int i = 0; i < OUTPUTS; i++) {
        if (!bytes[i])
            continue;
        self.outputs[i] = on_host(&host.outputs[i], bytes[i]);
        copy(self.outputs[i], run->outputs[i].data, bytes[i]);
    }
    parallel_for(rows, rk_ceil_div(rows, 1024), judge_rows, &self);
    if (!self.failed)
        run->right_digest = digest;
    return !self.failed;
}

static rankd_dtype index_type(const trial *run) {
    return run->outputs[OUT_INDICES].item_bytes == sizeof(int32_t) ? RANKD_I32 : RANKD_I64;
}

bool judge_sort_row(const trial *run, const row_answer *row, rankd_error *why) {
    rankd_sort_args args = {
        .size = sizeof args,
        .shape = rankd_array(row->length),
        .dtype = run->of->shape.dtype,
        .index_type = index_type(run),
        .keys = row->keys,
        .out_keys = row->outputs[OUT_KEYS],
        .out_indices = row->outputs[OUT_INDICES],
    };
    return (row->length > LONGEST_FOR_ORACLE ? judge_long_sort : oracle_judge_sort)(&args, why);
}

void set_topk_mode(rankd_topk_args *args, rankd_ordering ordering) {
    if (ordering == RANKD_ORDERING_STABLE_SORTED)
        return;
    args->determinism = RANKD_DETERMINISM_NOT_GUARANTEED;
    args->tie_break = RANKD_TIE_BREAK_UNSPECIFIED;
    args->ordering = ordering;
}

bool judge_topk_row(const trial *run, const row_answer *row, rankd_ordering ordering,
                    rankd_error *why) {
    rankd_topk_args args = {
        .size = sizeof args,
        .shape = rankd_array(row->length),
        .dtype = run->of->shape.dtype,
        .index_type = index_type(run),
        .k = run->of->shape.k,
        .keys = row->keys,
        .out_keys = row->outputs[OUT_KEYS],
        .out_indices = row->outputs[OUT_INDICES],
    };
    set_topk_mode(&args, ordering);
    /* Attention has too many rows for the oracle, since no two answers are in the same order. */
    bool is_long = row->length > LONGEST_FOR_ORACLE || (run->lengths && row->length >= args.k);
    return (is_long ? judge_long_topk : oracle_judge_topk)(&args, why);
}
