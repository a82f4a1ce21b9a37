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

/* Strides outward from an estimate, which is nearly always within a float or two, then bisects. */
float rk_least_score(float level, float best, float scale) {
    if (level == -INFINITY)
        return RK_LOWEST_SCORE;
    int64_t out = rk_score_place(-INFINITY), in = rk_score_place(best);
    int64_t probe = rk_score_place(best + level / scale);
    for (int64_t stride = 1; in - out > 1; stride += stride < INT32_MAX ? stride : 0) {
        if (probe <= out || probe >= in)
            probe = out + (in - out) / 2;
        if (rk_level(rk_score_at(probe), best, scale) >= level) {
            in = probe;
            probe -= stride;
        } else {
            out = probe;
            probe += stride;
        }
    }
    return rk_score_at(in);
}

rk_weighing rk_weighing_make(float best, float scale) {
    return (rk_weighing){best, scale, rk_least_score(-RK_WEIGHT_BITS, best, scale)};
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
static float *edit(rk_scores *row, rk_editor *editor, size_t token) {
    if (row->mask && !(row->mask[token / 32] >> token % 32 & 1))
        return NULL;
    if (!row->edited) {
        row->edited = memset(editor->edited, 0, rk_block_count(row->count) * sizeof(float *));
        editor->copy_count = 0;
    }
    size_t block = token / RK_BLOCK_TOKENS;
    if (!editor->edited[block]) {
        float *copy = editor->copies + editor->copy_count++ * RK_BLOCK_TOKENS;
        editor->steps->read(row, block, copy);
        editor->edited[block] = copy;
    }
    return &editor->edited[block][token % RK_BLOCK_TOKENS];
}

static bool add_bias(rk_scores *row, const rankd_bias *bias, uint64_t index, rk_editor *editor) {
    entries list;
    if (!find_entries(&list, bias->offsets, bias->tokens, bias->length, index))
        return false;
    for (; list.at < list.end; list.at++) {
        float value = RK_READ_ONCE(bias->values[list.at]);
        if (!take_token(&list, row->count) || isnan(value))
            return false;
        float *score = edit(row, editor, (size_t)list.token);
        if (score)
            *score = rk_add_bias(*score, value);
    }
    return true;
}

static bool penalise(rk_scores *row, const rankd_history *history, uint64_t index,
                     const rk_sampling *sampling, rk_editor *editor) {
    entries list;
    if (!find_entries(&list, history->offsets, history->tokens, history->length, index))
        return false;
    for (; list.at < list.end; list.at++) {
        int32_t count = RK_READ_ONCE(history->counts[list.at]);
        if (!take_token(&list, row->count) || count < 0)
            return false;
        float *score = edit(row, editor, (size_t)list.token);
        if (score)
            *score = rk_penalise(sampling, *score, count);
    }
    return true;
}

rankd_row_status rk_scores_edit(rk_scores *row, const rankd_sample_args *sample, uint64_t index,
                                const rk_sampling *sampling, rk_editor *editor) {
    if (!add_bias(row, &sample->bias, index, editor))
        return RANKD_ROW_BAD_BIAS;
    if (!penalise(row, &sample->history, index, sampling, editor))
        return RANKD_ROW_BAD_HISTORY;
    return RANKD_ROW_OK;
}
