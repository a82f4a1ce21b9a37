/* Measuring rankd's kernels and the floor on one case. */
#include "tests/bench/cuda/measure.h"

#include "tests/bench/cuda/passes.h"
#include "tests/oracle/oracle.h"
#include "tests/support/bench.h"

#include <stdio.h>
#include <stdlib.h>

enum { SCRATCH_POISON = 0x5a };

typedef struct row_parameters {
    uint64_t seed;
    int64_t top_k;
    float temperature, top_p, min_p;
} row_parameters;

typedef struct launch {
    const trial *run;
    char label[256];
    rankd_plan plan;
    void *scratch;
    row_parameters *parameters; /* sampling: on the GPU, for each row of each set */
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
    return args;
}

static row_parameters parameters_of(const trial *run, uint64_t row) {
    const bench_shape *shape = &run->of->shape;
    return (row_parameters){row % run->rows.pool_rows, (int64_t)shape->k, shape->temperature,
                            shape->top_p > 0 ? shape->top_p : 1, shape->min_p};
}

static row_parameters *upload_parameters(const trial *run) {
    size_t rows = run->rows.sets * run->of->shape.rows, bytes = rows * sizeof(row_parameters);
    row_parameters *all = malloc(bytes);
    if (!all)
        abort();
    for (size_t row = 0; row < rows; row++)
        all[row] = parameters_of(run, row);
    void *uploaded = NULL;
    require_cuda(cudaMalloc(&uploaded, bytes), "allocating the parameters");
    require_cuda(cudaMemcpy(uploaded, all, bytes, cudaMemcpyDefault), "copying the parameters");
    free(all);
    return uploaded;
}

static rankd_sample_args sample_args(const trial *run, size_t set, const row_parameters *all) {
    const row_parameters *first = all + set * run->of->shape.rows;
#define COLUMN(name) .name = { &first->name, sizeof *first / sizeof first->name }
    return (rankd_sample_args){
        .size = sizeof(rankd_sample_args),
        .shape = shape_of(run),
        .dtype = run->of->shape.dtype,
        .logits = in_set(run, run->keys, set),
        COLUMN(seed),
        COLUMN(top_k),
        COLUMN(temperature),
        COLUMN(top_p),
        COLUMN(min_p),
        .out_tokens = in_set(run, run->outputs[OUT_INDICES], set),
        .top_n = run->of->shape.top_n,
        .out_top_tokens = in_set(run, run->outputs[OUT_TOP_TOKENS], set),
    };
#undef COLUMN
}

static rankd_status plan(const rankd_gpu *gpu, launch *self, rankd_error *error) {
    if (self->run->of->table == TABLE_SORT) {
        rankd_sort_args args = sort_args(self->run, 0);
        return rankd_sort_plan(gpu, &args, &self->plan, error);
    }
    if (self->run->of->table == TABLE_TOPK) {
        rankd_topk_args args = topk_args(self->run, 0);
        return rankd_topk_plan(gpu, &args, &self->plan, error);
    }
    self->parameters = upload_parameters(self->run);
    rankd_sample_args args = sample_args(self->run, 0, self->parameters);
    return rankd_sample_plan(gpu, &args, &self->plan, error);
}

static void call_rankd(const void *context, size_t set, cudaStream_t stream) {
    const launch *self = context;
    rankd_error error;
    rankd_status status;
    if (self->run->of->table == TABLE_SORT) {
        rankd_sort_args args = sort_args(self->run, set);
        status = rankd_sort_launch(&self->plan, &args, self->scratch, stream, &error);
    } else if (self->run->of->table == TABLE_TOPK) {
        rankd_topk_args args = topk_args(self->run, set);
        status = rankd_topk_launch(&self->plan, &args, self->scratch, stream, &error);
    } else {
        rankd_sample_args args = sample_args(self->run, set, self->parameters);
        status = rankd_sample_launch(&self->plan, &args, self->scratch, stream, &error);
    }
    bench_require(!status, self->label, &error);
}

static bool judge(const trial *run, const void *context, const row_answer *row, rankd_error *why) {
    (void)context;
    if (run->of->table == TABLE_SORT)
        return judge_sort_row(run, row, why);
    if (run->of->table == TABLE_TOPK)
        return judge_topk_row(run, row, ordering_of(run), why);
    row_parameters parameters = parameters_of(run, row->number);
    rankd_sample_args args = sample_args(run, 0, &parameters);
    args.shape.rows = 1;
    args.logits = row->keys;
    args.out_tokens = row->outputs[OUT_INDICES];
    args.out_top_tokens = row->outputs[OUT_TOP_TOKENS];
    return oracle_judge_sample(&args, why);
}

void measure_rankd(const rankd_gpu *gpu, trial *run, const char *subject) {
    const bench_case *of = run->of;
    launch self = {.run = run};
    (void)snprintf(self.label, sizeof self.label, "%s on %s; %s", subject, of->name, of->data);
    rankd_error error;
    bench_require(!plan(gpu, &self, &error), self.label, &error);
    self.scratch = trial_scratch(self.plan.scratch_bytes, SCRATCH_POISON);
    timed_work work = {call_rankd, &self, .sets = run->rows.sets};
    bench_require(trial_check(run, &work, judge, &error), self.label, &error);
    bench_record(table_names[of->table], of->name, of->data, subject, self.plan.route,
                 time_us(&work));
    cudaFree(self.parameters);
}

static void call_floor(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    require_cuda(
        read_once(in_set(run, run->keys, set), run->rows.count * run->keys.item_bytes, stream),
        "reading once");
}

void measure_floor(const trial *run) {
    bench_record(table_names[run->of->table], run->of->name, run->of->data, "floor", NULL,
                 time_us(&(timed_work){call_floor, run, .sets = run->rows.sets}));
}
