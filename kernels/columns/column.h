/* Reading the rows of a column, on either engine. A client may be rewriting its buffers. */
#ifndef RK_COLUMN_H
#define RK_COLUMN_H

#include "proto/ops/columns.h"

#include <stdbool.h>

/* Reads an i32 or an i64 once. A negative one comes out larger than any length. */
RK_SHARED uint64_t rk_index_at(const void *indices, rankd_dtype type, uint64_t at) {
    return (uint64_t)(type == RANKD_I32 ? ((const volatile int32_t *)indices)[at]
                                        : ((const volatile int64_t *)indices)[at]);
}

/* `bits` is the column's validity, or its booleans. */
RK_SHARED bool rk_column_bit(const rankd_column *column, const void *bits, uint64_t row) {
    uint64_t at = column->first_bit + row;
    return ((const rk_u8 *)bits)[at / 8] >> at % 8 & 1;
}

RK_SHARED bool rk_column_is_valid(const rankd_column *column, uint64_t row) {
    return !column->validity || rk_column_bit(column, column->validity, row);
}

/* Where a string lies in its column's values. */
typedef struct rk_text {
    uint64_t start, bytes;
} rk_text;

/* For any binary column. If the row's offsets are out of place, returns false and an empty text. */
RK_SHARED bool rk_column_text(const rankd_column *column, uint64_t row, rk_text *text) {
    rankd_dtype type = column->type == RANKD_COLUMN_TYPE_BINARY ? RANKD_I32 : RANKD_I64;
    uint64_t start = row * column->item_bytes, end = start + column->item_bytes;
    if (!column->item_bytes) {
        start = rk_index_at(column->offsets, type, row);
        end = rk_index_at(column->offsets, type, row + 1);
    }
    bool is_in_place = start <= end && end <= column->values_bytes;
    text->start = is_in_place ? start : 0;
    text->bytes = is_in_place ? end - start : 0;
    return is_in_place;
}

/* What is left of a row's text past `depth` bytes. A null has none. */
RK_SHARED rk_text rk_column_text_past(const rankd_column *column, uint64_t row, uint64_t depth) {
    rk_text text;
    rk_column_text(column, row, &text);
    uint64_t skipped = rk_column_is_valid(column, row) && depth < text.bytes ? depth : text.bytes;
    text.start += skipped;
    text.bytes -= skipped;
    return text;
}

#endif
