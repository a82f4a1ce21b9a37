/* Scores one at a time: where a level begins, and what the bias and the history do to a row. */
#include "kernels/cpu/scores.h"

#include <math.h>
#include <string.h>

const rk_score_steps *rk_score_steps_for(rk_isa isa) {
    switch (isa) {
#ifdef __x86_64__
    case RK_ISA_AVX512:
        return &rk_score_steps_avx512;
    case RK_ISA_AVX2:
        return &rk_score_steps_avx2;
#endif
    default:
        return &rk_score_steps_baseline;
    }
}

float rk_least_score(float level, float best, float scale) {
    if (level == -INFINITY)
        return RK_LOWEST_SCORE;
    int64_t out = rk_score_place(-INFINITY), in = rk_score_place(best);
    while (in - out > 1) {
        int64_t middle = out + (in - out) / 2;
        if (rk_level(rk_score_at(middle), best, scale) >= level)
            in = middle;
        else
            out = middle;
    }
    return rk_score_at(in);
}

rk_weighing rk_weighing_make(float best, float scale) {
    return (rk_weighing){best, scale, rk_least_score(-RK_WEIGHT_BITS, best, scale)};
}

float rk_logit(const rk_scores *row, size_t token) {
    if (row->dtype == RANKD_F32)
        return ((const float *)row->logits)[token];
    rk_u32 bits = ((const uint16_t *)row->logits)[token], magnitude = bits & 0x7fff;
    if (row->dtype == RANKD_BF16)
        return rk_bits_float(bits << 16);
    rk_u32 rebiased = rk_float_bits(rk_bits_float(magnitude << 13) * 0x1p112F);
    return rk_bits_float(rebiased | (magnitude >= 0x7c00 ? 0x7f800000 : 0) | (bits & 0x8000) << 16);
}

/* One row's entries in the bias or the history. */
typedef struct entries {
    const int32_t *tokens;
    int64_t at, end;
    int64_t token; /* of the last entry taken */
} entries;

static bool find_entries(entries *found, const int64_t *offsets, const int32_t *tokens,
                         uint64_t length, uint64_t index) {
    *found = (entries){.tokens = tokens, .token = -1};
    if (offsets) {
        found->at = RK_READ_ONCE(offsets[index]);
        found->end = RK_READ_ONCE(offsets[index + 1]);
    }
    return found->at >= 0 && found->at <= found->end && (uint64_t)found->end <= length;
}

static bool take_token(entries *list, size_t vocabulary) {
    int64_t previous = list->token;
    list->token = RK_READ_ONCE(list->tokens[list->at]);
    return list->token > previous && list->token < (int64_t)vocabulary;
}

/* Where to change a token's score. NULL if it is masked. */
static float *edit(rk_scores *row, const rk_edit_room *room, size_t token) {
    if (row->mask && !(row->mask[token / 32] >> token % 32 & 1))
        return NULL;
    if (!row->edited) {
        memset(room->edited, 0, rk_block_count(row->count) * (RK_BLOCK_TOKENS / 8));
        row->edited = room->edited;
        row->edits = room->edits;
    }
    uint64_t *word = &room->edited[token / 64], bit = (uint64_t)1 << token % 64;
    if (!(*word & bit))
        room->edits[token] = rk_logit(row, token);
    *word |= bit;
    return &room->edits[token];
}

static bool add_bias(rk_scores *row, const rankd_bias *bias, uint64_t index,
                     const rk_edit_room *room) {
    entries list;
    if (!find_entries(&list, bias->offsets, bias->tokens, bias->length, index))
        return false;
    for (; list.at < list.end; list.at++) {
        float value = RK_READ_ONCE(bias->values[list.at]);
        if (!take_token(&list, row->count) || isnan(value))
            return false;
        float *score = edit(row, room, (size_t)list.token);
        if (score)
            *score = rk_add_bias(*score, value);
    }
    return true;
}

static bool penalise(rk_scores *row, const rankd_history *history, uint64_t index,
                     const rk_sampling *sampling, const rk_edit_room *room) {
    entries list;
    if (!find_entries(&list, history->offsets, history->tokens, history->length, index))
        return false;
    for (; list.at < list.end; list.at++) {
        int32_t count = RK_READ_ONCE(history->counts[list.at]);
        if (!take_token(&list, row->count) || count < 0)
            return false;
        float *score = edit(row, room, (size_t)list.token);
        if (score)
            *score = rk_penalise(sampling, *score, count);
    }
    return true;
}

rankd_row_status rk_scores_edit(rk_scores *row, const rankd_sample_args *sample, uint64_t index,
                                const rk_sampling *sampling, const rk_edit_room *room) {
    if (!add_bias(row, &sample->bias, index, room))
        return RANKD_ROW_BAD_BIAS;
    if (!penalise(row, &sample->history, index, sampling, room))
        return RANKD_ROW_BAD_HISTORY;
    return RANKD_ROW_OK;
}
