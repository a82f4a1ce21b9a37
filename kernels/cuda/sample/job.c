/* Describing a job of `sample` or `verify` to the kernels. */
#include "kernels/cuda/sample/plan.h"
#include "kernels/given_integers.h"

#include <rankd.tables.h>
#include <string.h>

/* Points a column at its values, if they are given. If it is `known`, which means that every row
 * has the same and that the host can read it, the column holds the value itself. */
static void set_column(rk_sample_job *job, rk_row_field field, const void *values, uint64_t stride,
                       size_t item_bytes, bool known) {
    rk_column *column = &job->columns[field];
    if (!values)
        return;
    if (!known) {
        *column = (rk_column){values, .stride = stride};
        job->narrow_fields |= (rk_u32)(item_bytes == sizeof(int32_t)) << field;
    } else if (item_bytes == sizeof(int32_t)) {
        int32_t value;
        memcpy(&value, values, sizeof value);
        column->bits = (rk_u64)(int64_t)value;
    } else {
        memcpy(&column->bits, values, sizeof column->bits);
    }
}

static void set_columns(rk_sample_job *job, const rankd_sample_args *args, rk_array_set on_host) {
    const rk_sampling defaults = rk_sampling_defaults(0, 0);
    job->columns[RK_ROW_REPETITION].bits = rk_float_bits(defaults.repetition);
    job->columns[RK_ROW_TEMPERATURE].bits = rk_float_bits(defaults.temperature);
    job->columns[RK_ROW_TOP_P].bits = rk_float_bits(defaults.top_p);
    job->columns[RK_ROW_SEED].bits = args->entropy;

    const bool alone = rk_cuda_sampled_rows(args) == 1;
#define SET(FIELD, ARRAY, name)                                           \
    set_column(job, RK_ROW_##FIELD, args->name.values, args->name.stride, \
               sizeof *args->name.values,                                 \
               on_host >> RK_SAMPLE_##ARRAY & 1 &&                        \
                   (!args->name.stride || (alone && !args->slots.values)))
    SET(REPETITION, REPETITION, repetition);
    SET(FREQUENCY, FREQUENCY, frequency);
    SET(PRESENCE, PRESENCE, presence);
    SET(TEMPERATURE, TEMPERATURE, temperature);
    SET(MIN_P, MIN_P, min_p);
    SET(TOP_P, TOP_P, top_p);
    SET(FLAGS, FLAGS, flags);
    SET(TOP_K, TOP_K, top_k);
    SET(TOP_K, TOP_K_I32, top_k_i32);
    SET(SEED, SEED, seed);
    SET(SEED, SEED_I32, seed_i32);
    SET(POSITION, POSITION, position);
    SET(POSITION, POSITION_I32, position_i32);
#undef SET
    for (size_t end = 0; end < 2; end++) {
        if (args->bias.offsets)
            set_column(job, RK_ROW_BIAS_BEGIN + end, args->bias.offsets + end, 1, sizeof(int64_t),
                       alone && on_host >> RK_SAMPLE_BIAS_OFFSETS & 1);
        if (args->history.offsets)
            set_column(job, RK_ROW_HISTORY_BEGIN + end, args->history.offsets + end, 1,
                       sizeof(int64_t), alone && on_host >> RK_SAMPLE_HISTORY_OFFSETS & 1);
    }
}

rk_sample_job rk_cuda_sample_job(const rankd_sample_args *args, rk_array_set on_host) {
    const rankd_drafts *drafts = &args->drafts;
    const rankd_counts *counts = &args->counts;
    rk_sample_job job = {
        .logits = args->logits,
        .row_bytes = args->shape.stride * rankd_dtype_bytes(args->dtype),
        .vocabulary = (rk_u32)args->shape.length,
        .top_n = (rk_u32)args->top_n,
        .kept_n = (rk_u32)args->kept_n,
        .index_bytes = (rk_u8)rankd_dtype_bytes(args->index_type),
        .fresh_seeds = !args->seed.values && !args->seed_i32.values,
        .verifies = drafts->requests > 0,
        .type = args->dtype == RANKD_F32   ? RK_LOGITS_F32
                : args->dtype == RANKD_F16 ? RK_LOGITS_F16
                                           : RK_LOGITS_BF16,
        .has_slots = args->slots.values != NULL,
        .has_asked = args->asked.width > 0,
        .has_lists = args->mask.words || args->bias.offsets || args->history.offsets,
        .has_tables = (counts->generated || counts->prompt.words || drafts->tokens.width) &&
                      (args->repetition.values || args->frequency.values || args->presence.values),
        .shows_logprobs = args->out_logprobs || args->out_ranks || args->top_n || args->asked.width,
        .shows_survivors = args->kept_n || args->out_kept_counts || args->out_filtered_logits ||
                           args->out_probabilities,
        .drafts = {rk_integers_of(&drafts->tokens), rk_integers_of(&drafts->parents),
                   drafts->starts, args->shape.rows},
        .slots = rk_integers_of(&(rankd_integers){args->slots.values, args->slots.dtype, 1, 1}),
        .slot_count = args->slots.count,
        .mask = {(const rk_u32 *)args->mask.words, args->mask.stride},
        .prompt = {(const rk_u32 *)counts->prompt.words, counts->prompt.stride},
        .counts = {(const rk_u32 *)counts->generated, counts->stride},
        .bias = {args->bias.tokens, (const rk_u32 *)args->bias.values, args->bias.length},
        .history = {args->history.tokens, (const rk_u32 *)args->history.counts,
                    args->history.length},
        .asked = rk_integers_of(&args->asked),
        .out_tokens = args->out_tokens,
        .out_ranks = args->out_ranks,
        .out_top_tokens = args->out_top_tokens,
        .out_kept_tokens = args->out_kept_tokens,
        .out_kept_counts = args->out_kept_counts,
        .out_counts = args->out_counts,
        .out_nodes = args->out_nodes,
        .out_status = args->out_status,
        .out_seeds = (rk_u64 *)args->out_seeds,
        .out_logprobs = args->out_logprobs,
        .out_top_logprobs = args->out_top_logprobs,
        .out_asked_logprobs = args->out_asked_logprobs,
        .out_filtered_logits = args->out_filtered_logits,
        .out_probabilities = args->out_probabilities,
    };
    job.edited = job.has_lists || job.has_tables;
    set_columns(&job, args, on_host);
    return job;
}
