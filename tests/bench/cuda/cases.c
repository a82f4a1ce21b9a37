/* The one list of the shapes and data that sort, top-k and their peers are timed on. */
#include "tests/bench/cuda/cases.h"

#include "proto/base/size.h"
#include "proto/ops/key_type.h"
#include "tests/support/bench.h"

#include <inttypes.h>
#include <stdio.h>

const char *const table_options[] = {"sort", "topk", "sample", "attention", "random", "fresh"};
const char *const table_names[] = {"sort kernel",      "topk kernel", "sample kernel",
                                   "attention kernel", "random topk", "fresh topk"};

enum {
    HARD = (1 << KEYGEN_KIND_COUNT) - (1 << KEYGEN_ALL_EQUAL),
    WITH_NANS = 1 << KEYGEN_RANDOM_BITS | 1 << KEYGEN_SPECIALS,
    LLM_VOCABULARY = 128256,
    QUICK_SORT_KEYS = 1 << 20,
};

static const bench_shape sorts[] = {
    {RANKD_U64, 1, .length = 1 << 12},
    {RANKD_U64, 1, .length = 1 << 16},
    {RANKD_U64, 1, .length = 1 << 20},
    {RANKD_U64, 1, .length = 1 << 24},
    {RANKD_U64, 1, .length = 1 << 28},
    {RANKD_U32, 1, .length = 1 << 12},
    {RANKD_U32, 1, 1 << 16, .also = HARD},
    {RANKD_U32, 1, 1 << 20, .also = HARD},
    {RANKD_U32, 1, .length = 1 << 24},
    {RANKD_U32, 1, 1 << 28, .also = HARD},
    {RANKD_U32, 1, 1 << 12, .values = true},
    {RANKD_U32, 1, 1 << 16, .values = true},
    {RANKD_U32, 1, 1 << 20, .values = true},
    {RANKD_U32, 1, 1 << 24, .values = true},
    {RANKD_U32, 1, 1 << 28, .values = true},
    {RANKD_F32, 1, 1 << 16, .also = HARD},
    {RANKD_F32, 1, 1 << 20, .also = HARD | WITH_NANS},
    {RANKD_F32, 1, .length = 1 << 24},
    {RANKD_F32, 1, 1 << 28, .also = HARD},
    {RANKD_F32, 1, 1 << 24, .indices = true},
    {RANKD_U8, 1, .length = 1 << 24},
    {RANKD_BF16, 1, .length = 1 << 24},
    {RANKD_F32, 64, 128256, .indices = true},
    {RANKD_F32, 4096, 4096, .indices = true, .also = HARD},
    {RANKD_F32, 65536, 256, .indices = true},
    {RANKD_F32, 1 << 20, 16, .shortest = 1, .giant = 1 << 23, .indices = true},
};

/* Each column is sorted with values, at each of the lengths. */
static const struct {
    rankd_dtype dtype;
    keygen_kind kind;
} columns[] = {
    {RANKD_F32, KEYGEN_NORMAL},     {RANKD_F64, KEYGEN_NORMAL},
    {RANKD_F64, KEYGEN_PRICES},     {RANKD_I64, KEYGEN_TIMESTAMPS},
    {RANKD_I32, KEYGEN_DATES},      {RANKD_I32, KEYGEN_POPULAR_IDS},
    {RANKD_U32, KEYGEN_HASHED_IDS}, {RANKD_I32, KEYGEN_NEARLY_SORTED},
};
static const uint64_t column_lengths[] = {1000000, 3000000, 10000000, 50000000, 200000000};

/* This runs on f32 rows of a model's vocabulary, in each of the batch sizes. */
static const uint32_t topk_batches[] = {1, 8, 64, 256, 1024, 0};
static const bench_shape llm_topk = {.k = 50, .also = HARD | WITH_NANS};

/* A k above SMALL_K is timed both sorted and unsorted. */
static const bench_shape other_topks[] = {
    {RANKD_BF16, 1, 128256, .k = 50},
    {RANKD_BF16, 64, 128256, .k = 50, .also = HARD},
    {RANKD_BF16, 1024, 128256, .k = 50},
    {RANKD_F32, 1, 262144, .k = 50},
    {RANKD_F32, 64, 262144, .k = 50},
    {RANKD_F32, 4096, 4096, .k = 32, .also = HARD},
    {RANKD_F32, 16384, 256, .k = 8, .also = HARD},
    {RANKD_F32, 1, 1 << 20, .k = 100},
    {RANKD_F32, 1, 1 << 24, .k = 100, .also = HARD},
    {RANKD_F32, 1, 1 << 28, .k = 100},
    {RANKD_F32, 256, 131072, .shortest = 2048, .k = 50},
    {RANKD_F32, 1, 128256, .k = 1024},
    {RANKD_F32, 64, 128256, .k = 1024},
    {RANKD_F32, 64, 131072, .k = 2048},
    {RANKD_F32, 4096, 8192, .k = 2048},
    {RANKD_F32, 1, 1 << 28, .k = 65536},
};

/* Each runs with each k, on f32 and bf16. Keep peers/plan_gvr.py in step. */
static const struct {
    uint32_t rows, length;
} attention_shapes[] = {{64, 8192},    {4096, 8192}, {1, 131072},  {64, 131072},
                        {256, 131072}, {1, 1 << 20}, {64, 1 << 20}};
static const uint32_t attention_ks[] = {50, 512, 2048};

static const bench_shape other_attentions[] = {
    {RANKD_F32, 1, 128256, .k = 50, .unsorted = true},
    {RANKD_F32, 64, 128256, .k = 50, .unsorted = true},
};

static const bench_shape fresh_topks[] = {
    {RANKD_F32, 4096, 8192, .k = 2048, .unsorted = true},
    {RANKD_F32, 1, 131072, .k = 2048, .unsorted = true},
    {RANKD_F32, 64, 131072, .k = 512, .unsorted = true},
    {RANKD_F32, 64, 131072, .k = 2048, .unsorted = true},
    {RANKD_F32, 256, 131072, .k = 2048, .unsorted = true},
    {RANKD_BF16, 256, 131072, .k = 2048, .unsorted = true},
    {RANKD_F32, 64, 1 << 20, .k = 2048, .unsorted = true},
};

enum { RANDOM_SHAPES = 200, RANDOM_KEY_BITS = 26, RANDOM_LENGTH_BITS = 22, RANDOM_K_BITS = 12 };

typedef struct tour {
    const real_logits *logits;
    bool quick;
    case_visitor *visit;
    void *context;
} tour;

static void print_rows(FILE *name, const bench_case *of) {
    const bench_shape *shape = &of->shape;
    bool is_power = (shape->length & (shape->length - 1)) == 0;
    (void)fprintf(name, "%s %" PRIu32 " x ", rankd_dtype_name(shape->dtype), shape->rows);
    if (shape->shortest)
        (void)fprintf(name, "%" PRIu64 " to ", shape->shortest);
    if (is_power && shape->rows == 1 && (of->table == TABLE_SORT || shape->length >= 1 << 20))
        (void)fprintf(name, "2^%d", __builtin_ctzll(shape->length));
    else
        (void)fprintf(name, "%" PRIu64, shape->length);
    if (shape->giant)
        (void)fprintf(name, " and one of %" PRIu64, shape->giant);
}

static void name_shape(bench_case *of) {
    const bench_shape *shape = &of->shape;
    FILE *name = fmemopen(of->name, sizeof of->name, "w");
    bench_require(name, "naming the shape", NULL);
    print_rows(name, of);
    if (shape->k)
        (void)fprintf(name, ", k %" PRIu64, shape->k);
    (void)fprintf(name, "%s%s%s", shape->indices ? ", with indices" : "",
                  shape->values ? ", with values" : "", shape->unsorted ? ", unsorted" : "");
    (void)fprintf(name, "%s", shape->padded ? ", ragged" : "");
    (void)fclose(name);
}

static void visit_shape(const tour *all, bench_table table, bench_shape shape) {
    bool is_float = rk_is_float(shape.dtype);
    bench_case each = {table, shape, KEYGEN_NORMAL, .data = is_float ? "normal" : "uniform"};
    name_shape(&each);
    all->visit(&each, all->context);
    for (each.kind++; !all->quick && each.kind < KEYGEN_KIND_COUNT; each.kind++) {
        each.data = keygen_name(each.kind);
        if (shape.also >> each.kind & 1)
            all->visit(&each, all->context);
    }
}

/* Real logits are timed beside normal keys of their own length. */
static void visit_batches(const tour *all, bench_table table, bench_shape shape,
                          const uint32_t *batches) {
    shape.dtype = RANKD_F32;
    for (; *batches; batches++) {
        shape.rows = *batches;
        shape.length = LLM_VOCABULARY;
        visit_shape(all, table, shape);
        if (!all->logits)
            continue;
        bench_case real = {table, shape, .logits = all->logits, .data = "real logits"};
        real.shape.length = all->logits->vocabulary;
        real.shape.also = 0;
        name_shape(&real);
        all->visit(&real, all->context);
        if (real.shape.length != LLM_VOCABULARY)
            visit_shape(all, table, real.shape);
    }
}

static void visit_columns(const tour *all) {
    for (size_t i = 0; i < RK_COUNT(columns) * RK_COUNT(column_lengths); i++) {
        size_t column = i / RK_COUNT(column_lengths);
        bench_shape shape = {columns[column].dtype, 1, column_lengths[i % RK_COUNT(column_lengths)],
                             .values = true};
        keygen_kind kind = columns[column].kind;
        bench_case each = {TABLE_SORT, shape, kind,
                           .data = kind ? keygen_name(kind) : "measurements"};
        name_shape(&each);
        all->visit(&each, all->context);
    }
}

static void visit_attention(const tour *all, bench_shape shape) {
    for (size_t i = 0; i < RK_COUNT(attention_ks); i++) {
        shape.k = attention_ks[i];
        shape.also = shape.unsorted && !shape.padded && shape.k == 512 &&
                             shape.rows * shape.length == 1 << 25
                         ? HARD
                         : 0;
        visit_shape(all, TABLE_ATTENTION, shape);
    }
}

/* From 2^least to 2^most, with each power of two about as likely. */
static uint64_t draw_between(uint64_t *random, unsigned least, unsigned most) {
    uint64_t power = (uint64_t)1 << (least + keygen_next(random) % (most - least));
    return power + keygen_next(random) % (power + 1);
}

static bench_shape draw_topk(uint64_t *random) {
    static const rankd_dtype dtypes[] = {RANKD_F32, RANKD_F32, RANKD_F32, RANKD_BF16, RANKD_BF16,
                                         RANKD_F16, RANKD_I32, RANKD_F64, RANKD_I64,  RANKD_U8};
    bench_shape shape = {.dtype = dtypes[keygen_next(random) % RK_COUNT(dtypes)]};
    do {
        shape.length = draw_between(random, 5, RANDOM_LENGTH_BITS);
        shape.rows = (uint32_t)draw_between(random, 0, 17);
        shape.k = draw_between(random, 0, RANDOM_K_BITS);
    } while (shape.k > shape.length || shape.rows * shape.length >> RANDOM_KEY_BITS);
    return shape;
}

static void visit_other_topk_tables(const tour *all) {
    static const bench_shape modes[] = {
        {RANKD_F32, .unsorted = true},
        {RANKD_BF16, .unsorted = true},
        {RANKD_F32, .unsorted = true, .padded = true},
        {RANKD_BF16, .unsorted = true, .padded = true},
        {.dtype = RANKD_F32},
    };
    for (size_t i = 0; i < RK_COUNT(other_attentions); i++)
        visit_shape(all, TABLE_ATTENTION, other_attentions[i]);
    for (size_t i = 0; i < RK_COUNT(modes) * RK_COUNT(attention_shapes); i++) {
        bench_shape shape = modes[i / RK_COUNT(attention_shapes)];
        shape.rows = attention_shapes[i % RK_COUNT(attention_shapes)].rows;
        shape.length = attention_shapes[i % RK_COUNT(attention_shapes)].length;
        visit_attention(all, shape);
    }
    uint64_t random = 1;
    for (size_t i = 0; i < RANDOM_SHAPES; i++)
        visit_shape(all, TABLE_RANDOM, draw_topk(&random));
    for (size_t i = 0; i < RK_COUNT(fresh_topks); i++)
        visit_shape(all, TABLE_FRESH, fresh_topks[i]);
}

void visit_cases(const real_logits *logits, bool quick, case_visitor *visit, void *context) {
    const tour all = {logits, quick, visit, context};
    for (size_t i = 0; i < RK_COUNT(sorts); i++)
        if (!quick || sorts[i].rows * sorts[i].length <= QUICK_SORT_KEYS)
            visit_shape(&all, TABLE_SORT, sorts[i]);
    if (!quick)
        visit_columns(&all);

    visit_batches(&all, TABLE_TOPK, llm_topk, topk_batches);
    for (size_t i = 0; !quick && i < RK_COUNT(other_topks); i++) {
        bench_shape shape = other_topks[i];
        visit_shape(&all, TABLE_TOPK, shape);
        shape.unsorted = true;
        if (shape.k > SMALL_K)
            visit_shape(&all, TABLE_TOPK, shape);
    }
    if (!quick)
        visit_other_topk_tables(&all);
}
