/* Packing the keys of a table's rows into items: a word of kernels/columns/fields.h, above the
 * row's number. */
#ifndef RK_CPU_WORDS_H
#define RK_CPU_WORDS_H

#include "kernels/columns/fields.h"
#include "kernels/cpu/columns/column.h"

/* Reads every key once, checks its offsets, and narrows the fields. False if the team was stopped.
 */
bool rk_fields_survey(rk_fields *fields, const rankd_sort_columns_args *sort, const rk_team *team,
                      rk_outcome *outcome);

static inline unsigned rk_item_row_bits(const rk_fields *fields) {
    return 64 - fields->word_bits;
}

static inline uint64_t rk_item_row(const rk_fields *fields, rk_u64 item) {
    return item & (((rk_u64)1 << rk_item_row_bits(fields)) - 1);
}

static inline rk_u64 rk_item_word(const rk_fields *fields, rk_u64 item) {
    return item >> rk_item_row_bits(fields);
}

static inline bool rk_items_tie(const rk_fields *fields, rk_u64 item, rk_u64 other) {
    return !rk_item_word(fields, item ^ other);
}

/* Gives each item its row's word. */
void rk_word_pack(const rk_fields *fields, const rk_word *word, rk_u64 *items, size_t count);

enum { RK_WORD_BATCH = 256 };

/* Brings what follows the cursor into the cache, for up to RK_WORD_BATCH items. */
void rk_fields_prefetch(const rk_fields *fields, rk_cursor at, const rk_u64 *items, size_t count);

/* For a cursor in text: how many of the next `most_bytes` these items all share with `model`. */
uint64_t rk_fields_shared_bytes(const rk_fields *fields, rk_cursor at, rk_u64 model,
                                const rk_u64 *items, size_t count, uint64_t most_bytes,
                                rk_meter *meter);

#endif
