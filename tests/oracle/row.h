/* One row of a request and of its answer: what judging a sort and judging a top-k share. */
#ifndef RK_ORACLE_ROW_H
#define RK_ORACLE_ROW_H

#include "tests/oracle/decode.h"

typedef struct oracle_row {
    rankd_dtype dtype;
    size_t key_bytes, index_bytes, value_bytes;
    int direction; /* 1 if smaller keys come first, -1 if larger ones do */
    const char *keys, *values;
    const char *out_keys, *out_indices, *out_values;
    rankd_error *why;

    uint64_t number;
    uint64_t start, length; /* in the inputs */
    uint64_t out_start;
    const rankd_topk_args *mapping; /* whose shifts and pages map the indices, or NULL */
} oracle_row;

/* What the outputs show of one item. Outputs that were not asked for show zeros. */
typedef struct oracle_item {
    int64_t index;
    uint64_t key;
    uint64_t value[2];
} oracle_item;

typedef struct oracle_entry {
    oracle_number key;
    int64_t index;
} oracle_entry;

uint64_t oracle_row_count(const rankd_shape *shape);

/* Sets `number`, `start` and `length`. */
void oracle_row_seek(oracle_row *row, const rankd_shape *shape, uint64_t number);

/* The input key at `index`. */
oracle_number oracle_row_key(const oracle_row *row, uint64_t index);

/* How the input at `index` should show in the outputs, and what they do show at `position`. */
oracle_item oracle_row_input(const oracle_row *row, uint64_t index);
oracle_item oracle_row_output(const oracle_row *row, uint64_t position);

/* The `count` items that come first, best first and equal keys in input order. Of the keys that tie
 * for the last place, the earlier win unless `prefer_later`. The caller frees them. */
oracle_entry *oracle_row_best(const oracle_row *row, uint64_t count, bool prefer_later);

/* Whether the outputs show `expected` at `position`. */
bool oracle_row_expect(const oracle_row *row, uint64_t position, oracle_item expected);

/* Says what is wrong with the row, and returns false. */
__attribute__((format(printf, 2, 3))) bool oracle_row_reject(const oracle_row *row,
                                                             const char *format, ...);

#define ORACLE_ITEM_FORMAT "(index %" PRId64 ", key 0x%" PRIx64 ", value 0x%" PRIx64 ":%" PRIx64 ")"
#define ORACLE_ITEM_FIELDS(item) (item).index, (item).key, (item).value[1], (item).value[0]

#endif
