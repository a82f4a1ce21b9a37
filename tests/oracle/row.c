/* One row of a request and of its answer. */
#include "tests/oracle/row.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t oracle_row_count(const rankd_shape *shape) {
    bool one = shape->layout == RANKD_LAYOUT_UNSET || shape->layout == RANKD_LAYOUT_ARRAY;
    return one ? 1 : shape->rows;
}

void oracle_row_seek(oracle_row *row, const rankd_shape *shape, uint64_t number) {
    row->number = number;
    if (shape->layout == RANKD_LAYOUT_SEGMENTS) {
        row->start = (uint64_t)shape->offsets[number];
        row->length = (uint64_t)shape->offsets[number + 1] - row->start;
    } else {
        row->start = number * (shape->stride ? shape->stride : shape->length);
        row->length = shape->length;
    }
}

oracle_number oracle_row_key(const oracle_row *row, uint64_t index) {
    return oracle_decode(row->keys, row->dtype, row->start + index);
}

static int64_t mapped_index(const oracle_row *row, int64_t index) {
    const rankd_pages *pages = &row->mapping->pages;
    if (row->mapping->shifts)
        index += row->mapping->shifts[row->number];
    if (pages->table && index >= 0) {
        int64_t size = pages->size ? (int64_t)pages->size : 1;
        int64_t table_row = pages->rows ? pages->rows[row->number] : (int64_t)row->number;
        if (table_row < 0 || (pages->rows && table_row >= (int64_t)pages->count) ||
            index / size >= (int64_t)pages->width)
            return -1;
        int64_t page = pages->table[table_row * (int64_t)pages->stride + index / size];
        index = page < 0 ? -1 : page * size + index % size;
    }
    return index < 0 || (row->index_bytes == 4 && index > INT32_MAX) ? -1 : index;
}

oracle_item oracle_row_input(const oracle_row *row, uint64_t index) {
    oracle_item item = {0};
    uint64_t at = row->start + index;
    if (row->out_indices)
        item.index = row->mapping ? mapped_index(row, (int64_t)index) : (int64_t)index;
    if (row->out_keys)
        memcpy(&item.key, row->keys + at * row->key_bytes, row->key_bytes);
    if (row->out_values)
        memcpy(item.value, row->values + at * row->value_bytes, row->value_bytes);
    return item;
}

oracle_item oracle_row_output(const oracle_row *row, uint64_t position) {
    oracle_item item = {0};
    uint64_t at = row->out_start + position;
    const void *indices = row->out_indices;
    if (indices)
        item.index =
            row->index_bytes == 4 ? ((const int32_t *)indices)[at] : ((const int64_t *)indices)[at];
    if (row->out_keys)
        memcpy(&item.key, row->out_keys + at * row->key_bytes, row->key_bytes);
    if (row->out_values)
        memcpy(item.value, row->out_values + at * row->value_bytes, row->value_bytes);
    return item;
}

typedef struct ranking {
    int keys, indices; /* each 1 for rising or -1 for falling */
} ranking;

static int compare_entries(const void *left, const void *right, void *context) {
    const oracle_entry *a = left, *b = right;
    const ranking *by = context;
    int order = by->keys * oracle_compare(a->key, b->key);
    return order ? order : by->indices * ((a->index > b->index) - (a->index < b->index));
}

oracle_entry *oracle_row_best(const oracle_row *row, uint64_t count, bool prefer_later) {
    /* Whenever the list fills up, its worse half is dropped, and later keys must beat the worst
     * that is left. */
    uint64_t capacity = 2 * count < row->length ? 2 * count : row->length;
    oracle_entry *list = malloc((capacity + 1) * sizeof *list);
    assert(list);
    ranking by = {row->direction, prefer_later ? -1 : 1};
    uint64_t held = 0;
    bool has_bar = false;
    for (uint64_t i = 0; count && i < row->length; i++) {
        oracle_entry entry = {oracle_row_key(row, i), (int64_t)i};
        if (has_bar && compare_entries(&entry, &list[count - 1], &by) > 0)
            continue;
        if (held == capacity) {
            qsort_r(list, held, sizeof *list, compare_entries, &by);
            held = count;
            has_bar = true;
        }
        list[held++] = entry;
    }
    qsort_r(list, held, sizeof *list, compare_entries, &by);
    if (prefer_later)
        qsort_r(list, count, sizeof *list, compare_entries, &(ranking){row->direction, 1});
    return list;
}

bool oracle_row_expect(const oracle_row *row, uint64_t position, oracle_item expected) {
    oracle_item found = oracle_row_output(row, position);
    if (memcmp(&found, &expected, sizeof found) == 0)
        return true;
    return oracle_row_reject(
        row, "position %" PRIu64 " holds " ORACLE_ITEM_FORMAT ", not " ORACLE_ITEM_FORMAT, position,
        ORACLE_ITEM_FIELDS(found), ORACLE_ITEM_FIELDS(expected));
}

bool oracle_row_reject(const oracle_row *row, const char *format, ...) {
    rankd_error *why = row->why;
    why->status = RANKD_INTERNAL;
    int used = snprintf(why->message, sizeof why->message,
                        "row %" PRIu64 " of length %" PRIu64 ": ", row->number, row->length);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->message + used, sizeof why->message - (size_t)used, format, arguments);
    va_end(arguments);
    return false;
}
