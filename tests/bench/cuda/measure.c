/* Measuring rankd's sort or top-k, and the floor on one case. */
#include "tests/bench/cuda/measure.h"

#include "tests/bench/cuda/buffer.h"
#include "tests/bench/cuda/passes.h"
#include "tests/support/bench.h"

#include <math.h>
#include <stdio.h>

enum { SCRATCH_POISON = 0x5a, FRESH_INPUTS = 1000, FRESH_CALLS = 4 };

typedef struct launch {
    const trial *run;
    char label[256];
    rankd_plan plan;
    void *scratch;
} launch;

static rankd_shape shape_of(const trial *run) {
    const bench_shape *shape = &run->of->shape;
    if (!shape->shortest)
        return rankd_rows(shape->rows, shape->length, 0);
    rankd_shape ragged = rankd_segments(run->device_offsets, shape->rows, run->rows.count);
    ragged.longest = run->rows.longest;
    return ragged;
}

static rankd_sort_args sort_args(const trial *run, size_t set) {
    rankd_sort_args args = {
        .size = sizeof args,
        .shape = shape_of(run),
        .dtype = run->of->shape.dtype,
        .keys = in_set(run, run->keys, set),
        .out_keys = in_set(run, run->outputs[OUT_KEYS], set),
    };
    if (run->of->shape.values) {
        args.value_bytes = sizeof(int32_t);
        args.values = in_set(run, run->places, set);
        args.out_values = in_set(run, run->outputs[OUT_INDICES], set);
    } else {
        args.out_indices = in_set(run, run->outputs[OUT_INDICES], set);
    }
    return args;
}

static rankd_ordering ordering_of(const trial *run) {
    return run->of->shape.unsorted ? RANKD_ORDERING_UNSORTED : RANKD_ORDERING_STABLE_SORTED;
}

static rankd_topk_args topk_args(const trial *run, size_t set) {
    rankd_topk_args args = {
        .size = sizeof args,
        .shape = shape_of(run),
        .dtype = run->of->shape.dtype,
        .k = run->of->shape.k,
        .keys = in_set(run, run->keys, set),
        .out_keys = in_set(run, run->outputs[OUT_KEYS], set),
        .out_indices = in_set(run, run->outputs[OUT_INDICES], set),
    };
    set_topk_mode(&args, ordering_of(run));
    if (is_attention(run->of)) { /* which wants the same winners every time */
        args.determinism = RANKD_DETERMINISM_UNSET;
        args.tie_break = RANKD_TIE_BREAK_UNSET;
        args.index_type = RANKD_I32;
        args.lengths = run->of->shape.padded ? run->device_lengths : NULL;
    }
    return args;
}

static rankd_status plan(const rankd_gpu *gpu, launch *self, rankd_error *error) {
    if (self->run->of->table == TABLE_SORT) {
        rankd_sort_args args = sort_args(self->run, 0);
        return rankd_sort_plan(gpu, &args, &self->plan, error);
    }
    rankd_topk_args args = topk_args(self->run, 0);
    return rankd_topk_plan(gpu, &args, &self->plan, error);
}

static void call_rankd(const void *context, size_t set, cudaStream_t stream) {
    const launch *self = context;
    rankd_error error;
    rankd_status status;
    if (self->run->of->table == TABLE_SORT) {
        rankd_sort_args args = sort_args(self->run, set);
        status = rankd_sort_launch(&self->plan, &args, self->scratch, stream, &error);
    } else {
        rankd_topk_args args = topk_args(self->run, set);
        status = rankd_topk_launch(&self->plan, &args, self->scratch, stream, &error);
    }
    bench_require(!status, self->label, &error);
}

static bool judge(const trial *run, const void *context, const row_answer *row, rankd_error *why) {
    (void)context;
    if (run->of->table == TABLE_SORT)
        return judge_sort_row(run, row, why);
    return judge_topk_row(run, row, ordering_of(run), why);
}

static timed_work checked_work(const rankd_gpu *gpu, trial *run, const char *subject,
                               launch *self) {
    const bench_case *of = run->of;
    *self = (launch){.run = run};
    (void)snprintf(self->label, sizeof self->label, "%s on %s; %s", subject, of->name, of->data);
    rankd_error error;
    bench_require(!plan(gpu, self, &error), self->label, &error);
    self->scratch = filled_scratch(self->plan.scratch_bytes, SCRATCH_POISON);
    timed_work work = {call_rankd, self, run->rows.sets, .apart = of->table != TABLE_SORT};
    bench_require(trial_check(run, &work, judge, &error), self->label, &error);
    return work;
}

void measure_rankd(const rankd_gpu *gpu, trial *run, const char *subject) {
    const bench_case *of = run->of;
    launch self;
    timed_work work = checked_work(gpu, run, subject, &self);
    bench_record(table_names[of->table], of->name, of->data, subject, self.plan.route,
                 time_us(&work));
}

static void call_on_first_set(const void *context, size_t set, cudaStream_t stream) {
    (void)set;
    call_rankd(context, 0, stream);
}

/* An input that seems the slowest so far is timed again with care, so that noise does not count. */
void measure_fresh_inputs(const rankd_gpu *gpu, trial *run) {
    const bench_case *of = run->of;
    launch self;
    timed_work work = checked_work(gpu, run, "rankd", &self);
    work.call = call_on_first_set;
    work.sets = FRESH_CALLS;
    double times_us[FRESH_INPUTS], slowest_us = 0;
    for (size_t input = 0; input < FRESH_INPUTS; input++) {
        require_cuda(fill_normal(run->keys.data, of->shape.dtype, run->rows.count, input),
                     "making fresh keys");
        times_us[input] = rough_time_us(&work);
        if (times_us[input] > slowest_us)
            times_us[input] = time_us(&work);
        slowest_us = fmax(slowest_us, times_us[input]);
    }
    const char *table = table_names[of->table];
    bench_record(table, of->name, of->data, "median", self.plan.route,
                 bench_quantile(times_us, FRESH_INPUTS, 0.5));
    bench_record(table, of->name, of->data, "slowest", self.plan.route, slowest_us);
}

/* The keys that count. */
static uint64_t ranked_keys(const trial *run) {
    uint64_t count = run->lengths ? 0 : run->rows.count;
    for (uint64_t row = 0; run->lengths && row < run->of->shape.rows; row++)
        count += (uint64_t)run->lengths[row];
    return count;
}

/* On random shapes the results may outweigh the keys, so that floor also writes them. */
static void call_floor(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    const void *keys = in_set(run, run->keys, set);
    const size_t bytes = ranked_keys(run) * run->keys.item_bytes;
    if (run->of->table != TABLE_RANDOM) {
        require_cuda(read_once(keys, bytes, stream), "reading once");
        return;
    }
    const array *outputs = run->outputs;
    const size_t results = run->of->shape.rows * run->of->shape.k;
    require_cuda(read_and_write(keys, bytes, in_set(run, outputs[OUT_KEYS], set),
                                results * outputs[OUT_KEYS].item_bytes,
                                in_set(run, outputs[OUT_INDICES], set),
                                results * outputs[OUT_INDICES].item_bytes, stream),
                 "reading and writing once");
}

void measure_floor(const trial *run) {
    bench_record(table_names[run->of->table], run->of->name, run->of->data, "floor", NULL,
                 time_us(&(timed_work){call_floor, run, .sets = run->rows.sets}));
}
