/* A seeded, valid request of any operation, packed into two blocks. */
#include "tests/support/specimen.h"

#include "proto/base/error.h"
#include "proto/base/size.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/worked.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 8, MOST_K = 100 };

/* A placeholder that the given arrays point to until they are placed. */
static int64_t somewhere;

static uint64_t below(uint64_t *random, uint64_t bound) {
    return keygen_next(random) % bound;
}

static void *maybe(uint64_t *random) {
    return below(random, 2) ? &somewhere : NULL;
}

static rankd_shape draw_shape(uint64_t keys, rankd_layout last, uint64_t *random) {
    uint64_t rows = 1 + below(random, rk_min(keys, MOST_ROWS));
    switch (1 + below(random, last)) {
    case RANKD_LAYOUT_ARRAY:
        return rankd_array(keys);
    case RANKD_LAYOUT_ROWS:
        return rankd_rows(rows, keys / rows, 0);
    default:
        return rankd_segments(&somewhere, rows, keys);
    }
}

static rankd_sort_args draw_sort(uint64_t keys, uint64_t *random) {
    rankd_sort_args sort = {.size = sizeof sort, .keys = &somewhere, .out_keys = &somewhere};
    sort.shape = draw_shape(keys, RANKD_LAYOUT_SEGMENTS, random);
    sort.dtype = (rankd_dtype)(1 + below(random, RANKD_F64));
    sort.index_type = below(random, 2) ? RANKD_I32 : RANKD_I64;
    sort.descending = below(random, 2);
    sort.out_indices = maybe(random);
    sort.values = sort.out_values = maybe(random);
    sort.value_bytes = sort.values ? 1U << below(random, 5) : 0;
    return sort;
}

static rankd_topk_args draw_topk(uint64_t keys, uint64_t *random) {
    rankd_sort_args like = draw_sort(keys, random);
    rankd_topk_args topk = {.size = sizeof topk,
                            .shape = like.shape,
                            .dtype = like.dtype,
                            .index_type = like.index_type,
                            .value_bytes = like.value_bytes,
                            .smallest = !like.descending,
                            .keys = like.keys,
                            .values = like.values,
                            .out_keys = like.out_keys,
                            .out_indices = like.out_indices,
                            .out_values = like.out_values};
    topk.out_counts = maybe(random);
    topk.row_k = below(random, 4) ? NULL : &somewhere;
    topk.width = 1 + below(random, rk_min(keys, MOST_K));
    topk.k = topk.row_k ? 0 : topk.width;
    if (!topk.shape.offsets && !below(random, 3)) {
        topk.starts = maybe(random);
        topk.lengths = maybe(random);
        topk.shifts = maybe(random);
        if (below(random, 2))
            topk.pages = (rankd_pages){(const void *)&somewhere, 3, 3, 16, maybe(random), 0};
        topk.pages.count = topk.pages.rows ? 2 : 0;
    }
    return topk;
}

static rankd_sample_args draw_sample(uint64_t keys, uint64_t *random) {
    rankd_sample_args sample = {.size = sizeof sample,
                                .logits = &somewhere,
                                .seed = {(void *)&somewhere, 1},
                                .out_tokens = &somewhere};
    sample.shape = draw_shape(keys, RANKD_LAYOUT_ROWS, random);
    sample.dtype = (rankd_dtype)(RANKD_F16 + below(random, 3));
    sample.temperature = (rankd_f32s){maybe(random), 1};
    sample.top_k = (rankd_i64s){maybe(random), 1};
    sample.top_p = (rankd_f32s){maybe(random), 0};
    sample.out_status = maybe(random);
    if (!below(random, 3)) {
        void *any = &somewhere;
        uint64_t entries = rk_max(sample.shape.rows, 1);
        sample.mask = (rankd_mask){any, rk_ceil_div(sample.shape.length, 32), 0};
        sample.bias = (rankd_bias){any, any, any, entries};
        sample.history = (rankd_history){any, any, any, entries};
        sample.presence = (rankd_f32s){any, 1};
    }
    if (!below(random, 3)) {
        sample.top_n = 1 + below(random, 5);
        sample.out_logprobs = sample.out_top_logprobs = sample.out_top_tokens = &somewhere;
    }
    return sample;
}

/* Its penalties apply to dense counts, by slot. */
static rankd_verify_args draw_verify(uint64_t keys, uint64_t *random) {
    rankd_verify_args verify = draw_sample(keys, random);
    uint64_t rows = rk_max(verify.shape.rows, 1), nodes = 1 + below(random, rows);
    void *any = &somewhere;
    verify.shape = rankd_rows(rows / nodes * nodes, verify.shape.length, 0);
    verify.drafts = (rankd_drafts){.requests = rows / nodes, .starts = maybe(random)};
    verify.drafts.tokens =
        (rankd_integers){nodes > 1 ? any : NULL, RANKD_I64, nodes - 1, nodes - 1};
    if (below(random, 2))
        verify.drafts.parents = verify.drafts.tokens;
    verify.out_counts = any;
    verify.out_nodes = maybe(random);
    if (below(random, 2)) {
        verify.slots = (rankd_slots){any, RANKD_I64, verify.drafts.requests};
        verify.history = (rankd_history){0};
        verify.counts = (rankd_counts){any, 0, {any, rk_ceil_div(verify.shape.length, 32), 0}};
        verify.presence = (rankd_f32s){any, 1};
    }
    if (!below(random, 3)) {
        verify.asked = (rankd_integers){any, RANKD_I64, 2, 0};
        verify.kept_n = 3;
        verify.out_asked_logprobs = verify.out_kept_tokens = verify.out_kept_counts = any;
        verify.out_probabilities = maybe(random);
    }
    return verify;
}

static void fill_ranking(const rankd_sort_args *any, uint64_t *random) {
    rankd_shape shape = any->shape;
    uint64_t keys = shape.length * (shape.layout == RANKD_LAYOUT_ROWS ? shape.rows : 1);
    keygen_kind kind = (keygen_kind)below(random, KEYGEN_KIND_COUNT);
    keygen_fill((void *)any->keys, any->dtype, keys, kind, keygen_next(random));
    int64_t *offsets = (int64_t *)shape.offsets;
    for (uint64_t row = shape.rows + 1, end = keys; offsets && row--; end = below(random, end + 1))
        offsets[row] = row ? (int64_t)end : 0;
}

/* Each list has one entry a row. */
static void fill_list(const int64_t *offsets, const int32_t *tokens, rankd_shape shape,
                      uint64_t rows, uint64_t *random) {
    for (uint64_t row = 0; row <= rows; row++)
        ((int64_t *)offsets)[row] = (int64_t)row;
    for (uint64_t row = 0; row < rows; row++)
        ((int32_t *)tokens)[row] = (int32_t)below(random, shape.length);
}

static void fill_fractions(const float *values, uint64_t count, uint64_t *random) {
    for (uint64_t i = 0; values && i < count; i++)
        ((float *)values)[i] = (float)below(random, 11) / 10;
}

static void fill_counts(const int64_t *values, uint64_t count, uint64_t most, uint64_t *random) {
    for (uint64_t i = 0; values && i < count; i++)
        ((int64_t *)values)[i] = (int64_t)below(random, most + 1);
}

/* `rows` counts the requests, if there are drafts. */
static void fill_sample(const rankd_sample_args *sample, uint64_t rows, uint64_t *random) {
    keygen_fill((void *)sample->logits, sample->dtype,
                rk_max(sample->shape.rows, 1) * sample->shape.length, KEYGEN_NORMAL,
                keygen_next(random));
    fill_fractions(sample->temperature.values, rows, random);
    fill_fractions(sample->top_p.values, 1, random);
    fill_fractions(sample->presence.values, rows, random);
    fill_fractions(sample->bias.values, rows, random);
    fill_counts(sample->top_k.values, rows, MOST_K, random);
    if (sample->bias.offsets)
        fill_list(sample->bias.offsets, sample->bias.tokens, sample->shape, rows, random);
    if (sample->history.offsets)
        fill_list(sample->history.offsets, sample->history.tokens, sample->shape, rows, random);
    for (uint64_t row = 0; sample->history.offsets && row < rows; row++)
        ((int32_t *)sample->history.counts)[row] = (int32_t)below(random, 3);
}

static void fill_verify(const rankd_verify_args *verify, uint64_t *random) {
    const rankd_drafts *drafts = &verify->drafts;
    const uint64_t requests = drafts->requests, width = drafts->tokens.width;
    fill_sample(verify, requests, random);
    fill_counts(verify->slots.values, requests, requests - 1, random);
    fill_counts(verify->asked.values, verify->asked.width, verify->shape.length - 1, random);
    for (uint64_t token = 0; verify->counts.generated && token < verify->shape.length; token++)
        ((int32_t *)verify->counts.generated)[token] = !below(random, 20);
    for (uint64_t i = 0; drafts->starts && i <= requests; i++)
        ((int32_t *)drafts->starts)[i] = (int32_t)(i * (width + 1));
    for (uint64_t at = 0; at < requests * width; at++) {
        uint64_t from = drafts->parents.values ? below(random, at % width + 1) : at % width;
        if (drafts->parents.values)
            ((int64_t *)drafts->parents.values)[at] = (int64_t)from - 1;
        ((int64_t *)drafts->tokens.values)[at] = oracle_draw_at(verify, at / width, from);
    }
}

/* Random bits are right for values, masks and seeds. The other inputs are written over them. */
static void fill(const specimen *made, uint64_t *random) {
    keygen_fill(made->inputs, RANKD_U64, made->input_bytes / 8, KEYGEN_RANDOM_BITS, *random);
    rk_args args = specimen_at(made, made->inputs, made->inputs);
    const rankd_topk_args *topk = &args.topk;
    uint64_t rows = rk_max(args.any.shape.rows, 1);
    if (made->operation->code == RK_OP_SORT) {
        fill_ranking(&args.sort, random);
    } else if (made->operation->code == RK_OP_TOPK) {
        fill_ranking(
            &(rankd_sort_args){.shape = topk->shape, .dtype = topk->dtype, .keys = topk->keys},
            random);
        fill_counts(topk->row_k, rows, topk->width, random);
    } else if (made->operation->code == RK_OP_VERIFY) {
        fill_verify(&args.verify, random);
    } else {
        fill_sample(&args.sample, rows, random);
    }
}

static const void *worked_array(const specimen *made, size_t index) {
    return rk_args_get(made->operation, &worked_examples[made->operation->code].args, index);
}

static void fill_as_worked(const specimen *made) {
    memset(made->inputs, 0, made->input_bytes);
    for (size_t i = 0; i < made->operation->array_count; i++)
        if (made->sizes[i] && !specimen_is_output(made, i))
            memcpy(made->inputs + made->starts[i], worked_array(made, i), made->sizes[i]);
}

bool specimen_lay_out(specimen *made, rk_opcode code, const rk_args *args) {
    *made = (specimen){.operation = rk_codecs[code].operation, .args = *args};
    rk_args normal;
    rk_extent extents[RK_MAX_ARRAYS];
    if (rk_args_load(made->operation, args, &normal, NULL))
        return false;
    made->operation->measure(&normal, extents);
    for (size_t i = 0; i < made->operation->array_count; i++) {
        if (!rk_args_get(made->operation, args, i))
            continue;
        uint64_t *end = specimen_is_output(made, i) ? &made->output_bytes : &made->input_bytes;
        made->starts[i] = *end;
        made->sizes[i] = made->filled[i] = extents[i].bytes;
        unsigned count = made->operation->arrays[i].counted_by;
        if (count)
            made->filled[i] = worked_examples[code].counts[count - 1] * extents[i].item_bytes;
        *end = rk_add(*end, rk_round_up(extents[i].bytes, 8));
    }
    return true;
}

specimen specimen_create(rk_opcode code, uint64_t keys, uint64_t seed) {
    rk_args args = worked_examples[code].args;
    if (code == RK_OP_SORT)
        args.sort = draw_sort(keys, &seed);
    else if (code == RK_OP_TOPK)
        args.topk = draw_topk(keys, &seed);
    else if (code == RK_OP_SAMPLE)
        args.sample = draw_sample(keys, &seed);
    else if (code == RK_OP_VERIFY)
        args.verify = draw_verify(keys, &seed);

    specimen made;
    if (!specimen_lay_out(&made, code, &args))
        abort();
    /* With room for the outputs' addresses, which fill() forms and does not use. */
    made.inputs = malloc(rk_max(rk_max(made.input_bytes, made.output_bytes), 1));
    if (!made.inputs)
        abort();
    if (code >= ORACLE_OPERATIONS)
        fill_as_worked(&made);
    else
        fill(&made, &seed);
    return made;
}

void specimen_destroy(specimen *made) {
    free(made->inputs);
}

rk_args specimen_at(const specimen *made, const void *inputs, void *outputs) {
    rk_args args = made->args;
    for (size_t i = 0; i < made->operation->array_count; i++) {
        const char *block = specimen_is_output(made, i) ? outputs : inputs;
        if (made->sizes[i])
            rk_args_set(made->operation, &args, i, block + made->starts[i]);
    }
    return args;
}

rk_request_message specimen_message(const specimen *made, uint64_t region) {
    const rk_codec *codec = &rk_codecs[made->operation->code];
    rk_args normal;
    rk_args_load(made->operation, &made->args, &normal, NULL);
    rk_request_message message;
    memset(&message, 0, sizeof message);
    codec->to_message(&normal, &message);
    for (size_t i = 0; i < made->operation->array_count; i++) {
        bool output = specimen_is_output(made, i);
        rk_pb_Array array = {0};
        if (region)
            array = (rk_pb_Array){.region = region,
                                  .offset = made->starts[i] + (output ? made->input_bytes : 0),
                                  .length = made->sizes[i]};
        else if (!output)
            array.data = (rk_bytes){made->inputs + made->starts[i], made->sizes[i]};
        if (made->sizes[i])
            rk_codec_set_array(codec, &message, i, array);
    }
    return message;
}

static bool is_as_worked(const specimen *made, const char *outputs, rankd_error *why) {
    for (size_t i = 0; i < made->operation->array_count; i++) {
        if (!made->filled[i] || !specimen_is_output(made, i) ||
            memcmp(outputs + made->starts[i], worked_array(made, i), made->filled[i]) == 0)
            continue;
        rk_error_set(why, RANKD_INTERNAL, "the %s of %s is wrong", made->operation->arrays[i].name,
                     made->operation->name);
        return false;
    }
    return true;
}

bool specimen_judge(const specimen *made, void *outputs, rankd_error *why) {
    rk_args args = specimen_at(made, made->inputs, outputs);
    switch (made->operation->code) {
    case RK_OP_SORT:
        return oracle_judge_sort(&args.sort, why);
    case RK_OP_TOPK:
        return oracle_judge_topk(&args.topk, why);
    case RK_OP_SAMPLE:
        return oracle_judge_sample(&args.sample, why);
    case RK_OP_VERIFY:
        return oracle_judge_verify(&args.verify, why);
    default:
        return is_as_worked(made, outputs, why);
    }
}
