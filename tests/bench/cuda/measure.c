/* Measuring one shape on one kind of data: check the answer, then time it and its baselines. */
#include "tests/bench/cuda/measure.h"

#include "proto/size.h"
#include "tests/bench/cuda/baselines.h"
#include "tests/bench/cuda/timing.h"
#include "tests/oracle/oracle.h"
#include "tests/support/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_KEYS = 1 << 21, POISON = 0xa5 };

/* Rows on the GPU: `sets` inputs or outputs, one after another. */
typedef struct array {
    char *data;
    size_t row_bytes;
} array;

typedef struct trial {
    bench_shape shape;
    size_t sets;
    uint64_t distinct_rows;
    array keys, out_keys, out_indices;
    array out_top_tokens;
    struct row_parameters *parameters; /* sampling: on the GPU, for each row of each set */
    rankd_plan plan;
    void *scratch;
    size_t scratch_bytes;
    char name[80];
} trial;

row_pool generate_rows(const bench_shape *shape, keygen_kind kind) {
    size_t row_bytes = shape->length * rankd_dtype_bytes(shape->dtype);
    row_pool pool = {keygen_name(kind), NULL, rk_ceil_div(POOL_KEYS, shape->length)};
    pool.keys = host_alloc(pool.rows * row_bytes);
    for (uint64_t row = 0; row < pool.rows; row++)
        keygen_fill((char *)pool.keys + row * row_bytes, shape->dtype, shape->length, kind,
                    row + 1);
    return pool;
}

static void *in_set(const trial *run, array of, size_t set) {
    return of.data ? of.data + set * run->shape.rows * of.row_bytes : NULL;
}

static array poisoned(const trial *run, size_t row_bytes) {
    size_t bytes = run->sets * run->shape.rows * row_bytes;
    array made = {device_alloc(bytes), row_bytes};
    require_cuda(cudaMemset(made.data, POISON, bytes), "poisoning");
    return made;
}

static void trial_init(trial *run, const bench_shape *shape, const row_pool *pool, uint64_t width,
                       bool indices) {
    size_t key_bytes = rankd_dtype_bytes(shape->dtype), row_bytes = shape->length * key_bytes;
    *run = (trial){.shape = *shape, .sets = timing_sets(shape->rows * row_bytes)};
    uint64_t rows = run->sets * shape->rows;
    run->distinct_rows = rk_min(pool->rows, rows);
    run->keys = poisoned(run, row_bytes);
    run->out_keys = poisoned(run, width * key_bytes);
    if (indices)
        run->out_indices = poisoned(run, width * sizeof(int64_t));
    copy(run->keys.data, pool->keys, run->distinct_rows * row_bytes);
    for (uint64_t filled = run->distinct_rows; filled < rows; filled *= 2)
        copy(run->keys.data + filled * row_bytes, run->keys.data,
             rk_min(filled, rows - filled) * row_bytes);
}

static void trial_fini(trial *run) {
    cudaFree(run->keys.data);
    cudaFree(run->out_keys.data);
    cudaFree(run->out_indices.data);
    cudaFree(run->out_top_tokens.data);
    cudaFree(run->parameters);
    cudaFree(run->scratch);
}

static void give_scratch(trial *run, size_t bytes) {
    cudaFree(run->scratch);
    run->scratch = device_alloc(bytes);
    run->scratch_bytes = bytes;
}

/* Returns an output's distinct rows, having checked that the rest of the first set repeats them. */
static void *fetch(const trial *run, array output) {
    if (!output.data)
        return NULL;
    size_t bytes = rk_max(run->shape.rows, run->distinct_rows) * output.row_bytes;
    size_t period = run->distinct_rows * output.row_bytes;
    char *fetched = host_alloc(bytes);
    copy(fetched, output.data, bytes);
    require(memcmp(fetched, fetched + period, bytes - period) == 0, "equal rows, equal answers",
            NULL);
    return fetched;
}

static void run_floor(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    require_cuda(
        read_once(in_set(run, run->keys, set), run->shape.rows * run->keys.row_bytes, stream),
        "reading once");
}

static void record(const char *table, const trial *run, const row_pool *pool, timed_work *work) {
    bench_record(table, run->name, pool->name, "rankd", run->plan.route,
                 time_us(work, run, run->sets));
    bench_record(table, run->name, pool->name, "floor", NULL, time_us(run_floor, run, run->sets));
}

static rankd_topk_args topk_args(const trial *run, size_t set) {
    return (rankd_topk_args){
        .size = sizeof(rankd_topk_args),
        .shape = rankd_rows(run->shape.rows, run->shape.length, 0),
        .dtype = run->shape.dtype,
        .k = run->shape.k,
        .keys = in_set(run, run->keys, set),
        .out_keys = in_set(run, run->out_keys, set),
        .out_indices = in_set(run, run->out_indices, set),
    };
}

static void run_topk(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    rankd_topk_args args = topk_args(run, set);
    rankd_error error;
    require(!rankd_topk_launch(&run->plan, &args, run->scratch, stream, &error), run->name, &error);
}

void measure_topk(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool) {
    trial run;
    rankd_error error;
    trial_init(&run, shape, pool, shape->k, true);
    (void)snprintf(run.name, sizeof run.name, "%s %" PRIu32 " x %" PRIu64 ", k %" PRIu64,
                   rankd_dtype_name(shape->dtype), shape->rows, shape->length, shape->k);
    rankd_topk_args args = topk_args(&run, 0);
    require(!rankd_topk_plan(gpu, &args, &run.plan, &error), run.name, &error);
    give_scratch(&run, run.plan.scratch_bytes);

    for (size_t set = 0; set < run.sets; set++)
        run_topk(&run, set, NULL);
    args.shape.rows = run.distinct_rows;
    args.keys = pool->keys;
    args.out_keys = fetch(&run, run.out_keys);
    args.out_indices = fetch(&run, run.out_indices);
    require(oracle_judge_topk(&args, &error), run.name, &error);
    free(args.out_keys);
    free(args.out_indices);

    record("topk kernel", &run, pool, run_topk);
    trial_fini(&run);
}

static rankd_sort_args sort_args(const trial *run, size_t set) {
    return (rankd_sort_args){
        .size = sizeof(rankd_sort_args),
        .shape = rankd_rows(run->shape.rows, run->shape.length, 0),
        .dtype = run->shape.dtype,
        .keys = in_set(run, run->keys, set),
        .out_keys = in_set(run, run->out_keys, set),
        .out_indices = in_set(run, run->out_indices, set),
    };
}

static void run_sort(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    rankd_sort_args args = sort_args(run, set);
    rankd_error error;
    require(!rankd_sort_launch(&run->plan, &args, run->scratch, stream, &error), run->name, &error);
}

static void run_cub(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    size_t bytes = run->scratch_bytes;
    require_cuda(bare_cub_sort(run->scratch, &bytes, in_set(run, run->keys, set),
                               in_set(run, run->out_keys, set), run->shape.length, stream),
                 "CUB's sort");
}

void measure_sort(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool) {
    trial run;
    rankd_error error;
    trial_init(&run, shape, pool, shape->length, shape->indices);
    (void)snprintf(run.name, sizeof run.name, "%s %" PRIu32 " x %" PRIu64 "%s",
                   rankd_dtype_name(shape->dtype), shape->rows, shape->length,
                   shape->indices ? ", with indices" : "");
    rankd_sort_args args = sort_args(&run, 0);
    require(!rankd_sort_plan(gpu, &args, &run.plan, &error), run.name, &error);
    give_scratch(&run, run.plan.scratch_bytes);

    for (size_t set = 0; set < run.sets; set++)
        run_sort(&run, set, NULL);
    args.shape.rows = run.distinct_rows;
    args.keys = pool->keys;
    args.out_keys = fetch(&run, run.out_keys);
    args.out_indices = fetch(&run, run.out_indices);
    require(oracle_judge_sort(&args, &error), run.name, &error);
    free(args.out_keys);
    free(args.out_indices);

    record("sort kernel", &run, pool, run_sort);
    if (shape->dtype == RANKD_U32 && shape->rows == 1 && !shape->indices) {
        size_t bytes = 0;
        require_cuda(bare_cub_sort(NULL, &bytes, NULL, NULL, shape->length, NULL), "CUB's scratch");
        give_scratch(&run, bytes);
        bench_record("sort kernel", run.name, pool->name, "cub", NULL,
                     time_us(run_cub, &run, run.sets));
    }
    trial_fini(&run);
}

typedef struct row_parameters {
    uint64_t seed;
    int64_t top_k;
    float temperature, top_p, min_p;
} row_parameters;

static rankd_sample_args sample_args(const trial *run, size_t set, const row_parameters *all) {
    const row_parameters *first = all + set * run->shape.rows;
#define COLUMN(name) .name = { &first->name, sizeof *first / sizeof first->name }
    return (rankd_sample_args){
        .size = sizeof(rankd_sample_args),
        .shape = rankd_rows(run->shape.rows, run->shape.length, 0),
        .dtype = run->shape.dtype,
        .logits = in_set(run, run->keys, set),
        COLUMN(seed),
        COLUMN(top_k),
        COLUMN(temperature),
        COLUMN(top_p),
        COLUMN(min_p),
        .out_tokens = in_set(run, run->out_indices, set),
        .top_n = run->shape.top_n,
        .out_top_tokens = in_set(run, run->out_top_tokens, set),
    };
#undef COLUMN
}

static void run_sample(const void *context, size_t set, cudaStream_t stream) {
    const trial *run = context;
    rankd_sample_args args = sample_args(run, set, run->parameters);
    rankd_error error;
    require(!rankd_sample_launch(&run->plan, &args, run->scratch, stream, &error), run->name,
            &error);
}

static void name_sampling(trial *run) {
    const bench_shape *shape = &run->shape;
    FILE *name = fmemopen(run->name, sizeof run->name, "w");
    require(name, "naming the shape", NULL);
    (void)fprintf(name, "%s %" PRIu32 " x %" PRIu64 ", T %g", rankd_dtype_name(shape->dtype),
                  shape->rows, shape->length, shape->temperature);
    const struct {
        const char *label;
        double value;
    } options[] = {{"k", (double)shape->k},
                   {"p", shape->top_p},
                   {"min p", shape->min_p},
                   {"top", shape->top_n}};
    for (size_t i = 0; i < RK_COUNT(options); i++)
        if (options[i].value > 0)
            (void)fprintf(name, ", %s %g", options[i].label, options[i].value);
    (void)fclose(name);
}

void measure_sample(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool) {
    trial run;
    rankd_error error;
    trial_init(&run, shape, pool, 1, true);
    name_sampling(&run);
    if (shape->top_n)
        run.out_top_tokens = poisoned(&run, shape->top_n * sizeof(int64_t));
    size_t rows = run.sets * shape->rows;
    row_parameters *parameters = host_alloc(rows * sizeof *parameters);
    for (size_t row = 0; row < rows; row++)
        parameters[row] =
            (row_parameters){row % run.distinct_rows, (int64_t)shape->k, shape->temperature,
                             shape->top_p > 0 ? shape->top_p : 1, shape->min_p};
    run.parameters = device_alloc(rows * sizeof *parameters);
    copy(run.parameters, parameters, rows * sizeof *parameters);
    rankd_sample_args args = sample_args(&run, 0, parameters);
    require(!rankd_sample_plan(gpu, &args, &run.plan, &error), run.name, &error);
    give_scratch(&run, run.plan.scratch_bytes);

    for (size_t set = 0; set < run.sets; set++)
        run_sample(&run, set, NULL);
    args.shape.rows = run.distinct_rows;
    args.logits = pool->keys;
    args.out_tokens = fetch(&run, run.out_indices);
    args.out_top_tokens = fetch(&run, run.out_top_tokens);
    require(oracle_judge_sample(&args, &error), run.name, &error);
    free(args.out_tokens);
    free(args.out_top_tokens);
    free(parameters);

    record("sample kernel", &run, pool, run_sample);
    trial_fini(&run);
}
