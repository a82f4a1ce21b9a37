/* The outputs that describe the distribution at a row or a node: its survivors, log-probabilities
 * and rank. */
#ifndef RK_CPU_REPORTS_H
#define RK_CPU_REPORTS_H

#include "kernels/cpu/draw.h"
#include "kernels/cpu/items.h"
#include "kernels/given_integers.h"

typedef struct rk_reporter {
    const rankd_sample_args *sample;
    rk_drawer *drawer;
    const rk_item_steps *item_steps;
    bool shows_survivors, shows_logprobs; /* the second stands for ranks too */
    size_t top_batch;
    uint64_t *top_items, *top_spare;
} rk_reporter;

void rk_reporter_init(rk_reporter *self, rk_isa isa, const rankd_sample_args *sample,
                      rk_drawer *drawer, rk_scratch *scratch);

/* Whether each token that a request asks about is in the vocabulary, or is padding. */
bool rk_reporter_accepts(const rk_reporter *self, uint64_t request);

static inline bool rk_reporter_shows_any(const rk_reporter *self) {
    return self->shows_survivors || self->shows_logprobs;
}

static inline bool rk_reporter_wants_survivors(const rk_reporter *self, uint32_t flags) {
    return self->shows_survivors || (self->shows_logprobs && flags & RANKD_SAMPLE_FINAL_LOGPROBS);
}

/* Describes what rk_draw() has just done, at place `at` of the outputs. That uses up the drawer's
 * peaks and shortlist. */
void rk_report(rk_reporter *self, uint64_t request, uint64_t at, const rk_scores *row,
               const rk_sampling *sampling, const rk_distribution *survivors);

/* Pads place `at`, where nothing was drawn. */
void rk_report_nothing(const rk_reporter *self, uint64_t at);

/* Writes an element of an output that has the index type, unless that is NULL. */
static inline void rk_put_index(const rankd_sample_args *sample, void *array, uint64_t at,
                                int64_t value) {
    if (array && sample->index_type == RANKD_I32)
        ((int32_t *)array)[at] = (int32_t)value;
    else if (array)
        ((int64_t *)array)[at] = value;
}

#endif
