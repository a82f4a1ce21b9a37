/* Sampling and verifying: what makes their arguments valid, and how large their arrays are. */
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ops/keys.h"
#include "proto/ops/shape.h"

#include <inttypes.h>
#include <rankd.tables.h>

static rankd_status normalise_logits(rankd_sample_args *sample, rankd_error *error) {
    rankd_shape *shape = &sample->shape;
    const char *type = rankd_dtype_name(sample->dtype);
    if (sample->dtype != RANKD_F32 && sample->dtype != RANKD_F16 && sample->dtype != RANKD_BF16)
        return rk_invalid(error, "dtype is %s; logits are f32, f16 or bf16",
                          type            ? type
                          : sample->dtype ? "unknown"
                                          : "missing");
    if (shape->layout == RANKD_LAYOUT_SEGMENTS)
        return rk_invalid(error, "the layout is segments; logits are one array or rows");
    if (rk_shape_normalise(shape, error) || rk_index_type_normalise(&sample->index_type, error))
        return RANKD_INVALID_ARGUMENT;
    if (shape->length > RANKD_MAX_VOCABULARY)
        return rk_fail(error, RANKD_TOO_LARGE,
                       "the vocabulary has %" PRIu64 " tokens; it may have %" PRIu64, shape->length,
                       RANKD_MAX_VOCABULARY);
    if (shape->rows && !shape->length)
        return rk_invalid(error, "the vocabulary is empty");
    return sample->logits || !shape->rows ? RANKD_OK : rk_invalid(error, "logits are missing");
}

static rankd_status check_stride(const char *name, uint64_t stride, uint64_t width,
                                 rankd_error *error) {
    if (!stride || stride >= width)
        return RANKD_OK;
    return rk_invalid(error, "the %s's stride is %" PRIu64 ", less than its width of %" PRIu64,
                      name, stride, width);
}

static rankd_status check_mask(const char *name, rankd_mask mask, uint64_t vocabulary,
                               rankd_error *error) {
    uint64_t needed = rk_ceil_div(vocabulary, 32);
    if (!mask.words)
        return mask.width ? rk_invalid(error, "the %s has a width but no words", name) : RANKD_OK;
    if (mask.width < needed)
        return rk_invalid(
            error, "the %s has %" PRIu64 " words a row, but %" PRIu64 " tokens need %" PRIu64, name,
            mask.width, vocabulary, needed);
    return check_stride(name, mask.stride, mask.width, error);
}

static rankd_status check_list(const char *name, const void *offsets, const void *tokens,
                               const void *third, uint64_t length, rankd_error *error) {
    if (offsets ? !length || (tokens && third) : !length && !tokens && !third)
        return RANKD_OK;
    return rk_invalid(error, "the %s is incomplete; give its three arrays and its length", name);
}

static rankd_status check_edits(const rankd_sample_args *sample, rankd_error *error) {
    const rankd_bias bias = sample->bias;
    const rankd_history history = sample->history;
    const rankd_counts counts = sample->counts;
    const uint64_t vocabulary = sample->shape.length;
    if (check_mask("mask", sample->mask, vocabulary, error) ||
        check_list("bias", bias.offsets, bias.tokens, bias.values, bias.length, error) ||
        check_list("history", history.offsets, history.tokens, history.counts, history.length,
                   error) ||
        check_stride("count table", counts.stride, vocabulary, error) ||
        check_mask("prompt mask", counts.prompt, vocabulary, error))
        return RANKD_INVALID_ARGUMENT;
    if (history.offsets && (counts.generated || counts.prompt.words))
        return rk_invalid(error, "both history and counts are given; give one");
    return RANKD_OK;
}

static rankd_status normalise_width(const char *name, rankd_dtype *dtype, rankd_error *error) {
    if (!*dtype)
        *dtype = RANKD_I64;
    if (*dtype == RANKD_I64 || *dtype == RANKD_I32)
        return RANKD_OK;
    const char *type = rankd_dtype_name(*dtype);
    return rk_invalid(error, "the %s's dtype is %s; it may be i64 or i32", name,
                      type ? type : "unknown");
}

static rankd_status normalise_parameters(rankd_sample_args *sample, rankd_error *error) {
    const char *twice = sample->top_k.values && sample->top_k_i32.values         ? "top_k"
                        : sample->seed.values && sample->seed_i32.values         ? "seed"
                        : sample->position.values && sample->position_i32.values ? "position"
                                                                                 : NULL;
    if (twice)
        return rk_invalid(error, "both %s and %s_i32 are given; give one", twice, twice);
    if (sample->shape.rows && !sample->slots.values != !sample->slots.count)
        return rk_invalid(error, "the slots are incomplete; give their values and a count above 0");
    return normalise_width("slot index", &sample->slots.dtype, error);
}

static rankd_status normalise_integers(const char *name, rankd_integers *table, uint64_t rows,
                                       uint64_t widest, rankd_error *error) {
    if (table->width > widest)
        return rk_fail(error, RANKD_TOO_LARGE, "the %s has %" PRIu64 " a row; it may have %" PRIu64,
                       name, table->width, widest);
    if (rows && table->width && !table->values)
        return rk_invalid(error, "the %s has a width but no values", name);
    if (check_stride(name, table->stride, table->width, error))
        return RANKD_INVALID_ARGUMENT;
    return normalise_width(name, &table->dtype, error);
}

static rankd_status normalise_outputs(rankd_sample_args *sample, rankd_error *error) {
    if (!sample->out_tokens && sample->shape.rows)
        return rk_invalid(error, "out_tokens is missing");
    if (sample->top_n && !sample->out_top_tokens && !sample->out_top_logprobs)
        return rk_invalid(error, "top_n is given without out_top_tokens or out_top_logprobs");
    if (sample->asked.width && !sample->out_asked_logprobs && sample->shape.rows)
        return rk_invalid(error, "asked is given without out_asked_logprobs");
    sample->top_n = rk_min(sample->top_n, sample->shape.length);
    sample->kept_n = sample->out_kept_tokens ? rk_min(sample->kept_n, sample->shape.length) : 0;
    return normalise_integers("table of asked tokens", &sample->asked, sample->shape.rows,
                              RANKD_MAX_VOCABULARY, error);
}

/* What both operations check. */
static rankd_status normalise(rankd_sample_args *sample, rankd_error *error) {
    rankd_drafts *drafts = &sample->drafts;
    rankd_status status;
    if ((status = normalise_logits(sample, error)) || (status = check_edits(sample, error)) ||
        (status = normalise_parameters(sample, error)) ||
        (status = normalise_outputs(sample, error)) ||
        (status = normalise_integers("table of drafts", &drafts->tokens, drafts->requests,
                                     RANKD_MAX_DRAFTS, error)))
        return status;
    return normalise_integers("table of parents", &drafts->parents, drafts->requests,
                              RANKD_MAX_DRAFTS, error);
}

static rankd_status normalise_sample(rk_args *args, rankd_error *error) {
    const rankd_drafts *drafts = &args->sample.drafts;
    if (drafts->requests || drafts->tokens.values || drafts->tokens.width ||
        drafts->parents.values || drafts->starts || args->sample.out_counts ||
        args->sample.out_nodes)
        return rk_invalid(error,
                          "drafts, out_counts and out_nodes are for verify, and not for sample");
    return normalise(&args->sample, error);
}

static rankd_status normalise_verify(rk_args *args, rankd_error *error) {
    const rankd_drafts *drafts = &args->verify.drafts;
    rankd_status status = normalise(&args->verify, error);
    if (status)
        return status;
    const uint64_t rows = args->verify.shape.rows, width = drafts->tokens.width;
    if (drafts->parents.values && drafts->parents.width != width)
        return rk_invalid(error, "each request has %" PRIu64 " drafts but %" PRIu64 " parents",
                          width, drafts->parents.width);
    if (rows && !drafts->requests)
        return rk_invalid(error, "drafts.requests is 0, but there are %" PRIu64 " rows of logits",
                          rows);
    if (drafts->starts && drafts->requests > rows)
        return rk_invalid(error,
                          "%" PRIu64 " requests have only %" PRIu64
                          " rows of logits; each needs at least one",
                          drafts->requests, rows);
    if (!drafts->starts && rk_mul(drafts->requests, width + 1) != rows)
        return rk_invalid(error,
                          "%" PRIu64 " requests of %" PRIu64 " drafts need %" PRIu64
                          " rows of logits each, but there are %" PRIu64
                          " in all; or give drafts.starts",
                          drafts->requests, width, width + 1, rows);
    return RANKD_OK;
}

/* `width` elements for each row, `stride` apart. Unless every member is named, GCC builds the
 * result on the stack, and copying it from there stalls: in all, by 0.4 µs a request. */
static rk_extent strided(uint64_t rows, uint64_t width, uint64_t stride, size_t item_bytes) {
    uint64_t span = rows && width ? rk_add(rk_mul(rows - 1, stride), width) : 0;
    return (rk_extent){.bytes = rk_mul(span, item_bytes),
                       .row_bytes = rk_mul(stride, item_bytes),
                       .item_bytes = (uint32_t)item_bytes,
                       .like_keys = false,
                       .unaligned = false,
                       .sparseness = 0};
}

static rk_extent packed(uint64_t rows, uint64_t width, size_t item_bytes) {
    return strided(rows, width, width, item_bytes);
}

static rk_extent integers(uint64_t rows, const rankd_integers *table) {
    return strided(rows, table->width, table->stride, rankd_dtype_bytes(table->dtype));
}

/* As strided(), but with slots the rows share the whole table. */
static inline rk_extent by_slot(const rankd_slots *slots, uint64_t rows, uint64_t width,
                                uint64_t stride, size_t item_bytes) {
    if (!slots->values || !rows)
        return strided(rows, width, stride, item_bytes);
    rk_extent table = strided(slots->count, width, stride, item_bytes);
    table.row_bytes = 0;
    table.sparseness = stride ? (uint16_t)rk_min(slots->count / rows, UINT16_MAX) : 0;
    return table;
}

static void measure_list(uint64_t rows, uint64_t length, rk_extent *extents) {
    extents[0] = strided(rows, 2, 1, sizeof(int64_t));
    extents[1] = extents[2] = strided(1, length, 0, sizeof(int32_t));
}

static void measure_inputs(const rankd_sample_args *sample, uint64_t requests, rk_extent *extents) {
    const rankd_shape *shape = &sample->shape;
    const rankd_slots *slots = &sample->slots;
    const rankd_counts *counts = &sample->counts;
    extents[RK_SAMPLE_OFFSETS] = rk_shape_offsets_extent(shape);
    extents[RK_SAMPLE_LOGITS] = rk_shape_extent(shape, rankd_dtype_bytes(sample->dtype));
    extents[RK_SAMPLE_MASK] = strided(shape->rows, sample->mask.width, sample->mask.stride, 4);
    measure_list(requests, sample->bias.length, &extents[RK_SAMPLE_BIAS_OFFSETS]);
    measure_list(requests, sample->history.length, &extents[RK_SAMPLE_HISTORY_OFFSETS]);
#define BY_SLOT(name) by_slot(slots, requests, 1, sample->name.stride, sizeof *sample->name.values)
    extents[RK_SAMPLE_REPETITION] = BY_SLOT(repetition);
    extents[RK_SAMPLE_FREQUENCY] = BY_SLOT(frequency);
    extents[RK_SAMPLE_PRESENCE] = BY_SLOT(presence);
    extents[RK_SAMPLE_TEMPERATURE] = BY_SLOT(temperature);
    extents[RK_SAMPLE_MIN_P] = BY_SLOT(min_p);
    extents[RK_SAMPLE_TOP_K] = BY_SLOT(top_k);
    extents[RK_SAMPLE_TOP_K_I32] = BY_SLOT(top_k_i32);
    extents[RK_SAMPLE_TOP_P] = BY_SLOT(top_p);
    extents[RK_SAMPLE_FLAGS] = BY_SLOT(flags);
    extents[RK_SAMPLE_SEED] = BY_SLOT(seed);
    extents[RK_SAMPLE_SEED_I32] = BY_SLOT(seed_i32);
#undef BY_SLOT
    extents[RK_SAMPLE_POSITION] = strided(requests, 1, sample->position.stride, 8);
    extents[RK_SAMPLE_POSITION_I32] = strided(requests, 1, sample->position_i32.stride, 4);
    extents[RK_SAMPLE_SLOTS] = packed(requests, 1, rankd_dtype_bytes(slots->dtype));
    extents[RK_SAMPLE_COUNTS_GENERATED] =
        by_slot(slots, requests, shape->length, counts->stride, 4);
    extents[RK_SAMPLE_COUNTS_PROMPT] =
        by_slot(slots, requests, counts->prompt.width, counts->prompt.stride, 4);
    extents[RK_SAMPLE_ASKED] = integers(requests, &sample->asked);
    extents[RK_SAMPLE_DRAFTS_TOKENS] = integers(requests, &sample->drafts.tokens);
    extents[RK_SAMPLE_DRAFTS_PARENTS] = integers(requests, &sample->drafts.parents);
    extents[RK_SAMPLE_DRAFTS_STARTS] = strided(requests, 2, 1, sizeof(int32_t));
}

/* A row of `sample` counts as a request without drafts, and so with one node. */
static void measure(const rk_args *args, rk_extent *extents) {
    const rankd_sample_args *sample = &args->sample;
    const uint64_t requests =
        sample->drafts.requests ? sample->drafts.requests : sample->shape.rows;
    const uint64_t nodes = rk_mul(requests, sample->drafts.tokens.width + 1);
    const size_t index_bytes = rankd_dtype_bytes(sample->index_type);
    measure_inputs(sample, requests, extents);
    extents[RK_SAMPLE_OUT_STATUS] = packed(requests, 1, sizeof(int32_t));
    extents[RK_SAMPLE_OUT_SEEDS] = packed(requests, 1, sizeof(uint64_t));
    extents[RK_SAMPLE_OUT_COUNTS] = packed(requests, 1, index_bytes);
    extents[RK_SAMPLE_OUT_TOKENS] = extents[RK_SAMPLE_OUT_NODES] = extents[RK_SAMPLE_OUT_RANKS] =
        extents[RK_SAMPLE_OUT_KEPT_COUNTS] = packed(nodes, 1, index_bytes);
    extents[RK_SAMPLE_OUT_LOGPROBS] = packed(nodes, 1, sizeof(float));
    extents[RK_SAMPLE_OUT_TOP_TOKENS] = packed(nodes, sample->top_n, index_bytes);
    extents[RK_SAMPLE_OUT_TOP_LOGPROBS] = packed(nodes, sample->top_n, sizeof(float));
    extents[RK_SAMPLE_OUT_ASKED_LOGPROBS] = packed(nodes, sample->asked.width, sizeof(float));
    extents[RK_SAMPLE_OUT_KEPT_TOKENS] = packed(nodes, sample->kept_n, index_bytes);
    extents[RK_SAMPLE_OUT_FILTERED_LOGITS] = extents[RK_SAMPLE_OUT_PROBABILITIES] =
        packed(nodes, sample->shape.length, sizeof(float));
}

/* Slots that no row uses may hold anything, but a daemon that lacks these flags lacks slots too. */
static unsigned features_of_values(const rk_args *args, size_t index) {
    const rankd_sample_args *sample = &args->sample;
    if (index != RK_SAMPLE_FLAGS || sample->slots.values || sample->drafts.requests)
        return 0;
    uint32_t flags = 0;
    for (uint64_t row = 0; row < (sample->flags.stride ? sample->shape.rows : 1); row++)
        flags |= sample->flags.values[row * sample->flags.stride];
    const uint32_t describing = RANKD_SAMPLE_TEMPERED_LOGPROBS | RANKD_SAMPLE_RANK_TIES;
    return (flags & RANKD_SAMPLE_GUMBEL ? 1U << RK_FEATURE_GUMBEL : 0) |
           (flags & describing ? 1U << RK_FEATURE_DISTRIBUTIONS : 0);
}

enum { ROW_WEIGHT = 30 }; /* from 5,000 rows of 2 logits, with top-p */

const rk_operation rk_sample_operation = {
    .normalise = normalise_sample,
    .measure = measure,
    .features_of_values = features_of_values,
    .ranks_rows = true,
    .row_weight = ROW_WEIGHT,
    .entropy_field = offsetof(rankd_sample_args, entropy),
    RK_SAMPLE_DESCRIPTION,
};

const rk_operation rk_verify_operation = {
    .normalise = normalise_verify,
    .measure = measure,
    .ranks_groups = true,
    .row_weight = ROW_WEIGHT,
    .entropy_field = offsetof(rankd_verify_args, entropy),
    RK_VERIFY_DESCRIPTION,
};
