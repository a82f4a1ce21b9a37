/* Surveying a table's keys, and reading one row's word of kernels/columns/fields.h. */
#ifndef RK_CUDA_WORDS_CUH
#define RK_CUDA_WORDS_CUH

#include "kernels/columns/fields.h"
#include "kernels/cuda/columns/columns.cuh"
#include "kernels/cuda/device/team.cuh"

namespace rk {

/* For a field that is not text. The rank of a null value means nothing. */
RK_DEVICE rk_u64 rank_in(const rk_field &field, rk_u32 row) {
    const rankd_column &column = field.column;
    if (field.kind != RK_NUMBER)
        return rk_column_bit(&column, field.kind == RK_NULL_FLAG ? column.validity : column.values,
                             row) ^
               field.order.flip;
    const rk_u64 at = (rk_u64)row * greater(column.item_bytes / 8, 1U) + field.limb;
    return rank_of_number(field.order, column.item_bytes,
                          number_at(column.values, column.item_bytes, at));
}

RK_DEVICE bool is_null_in(const rk_field &field, rk_u32 row) {
    return rk_field_may_be_null(&field) && !rk_column_is_valid(&field.column, row);
}

RK_DEVICE rk_u64 warp_or(rk_u64 value) {
    return (rk_u64)__reduce_or_sync(ALL_LANES, (rk_u32)(value >> 32)) << 32 |
           __reduce_or_sync(ALL_LANES, (rk_u32)value);
}

/* Finds the range of field blockIdx.y, or checks its offsets if it is text. */
static __global__ __launch_bounds__(RK_THREADS) void survey_fields(const rk_fields *fields,
                                                                   rk_u32 rows,
                                                                   rk_field_range *ranges,
                                                                   rk_u64 *fault) {
    const rk_field field = fields->at[blockIdx.y];
    rk_field_range own = {};
    for (rk_u64 row = grid_thread(); row < rows; row += grid_threads()) {
        if (field.kind == RK_TEXT) {
            rk_text text;
            if (!rk_column_text(&field.column, row, &text))
                note_fault(fault, (RK_FAULT_OFFSETS + field.key) * RK_FAULT_KIND + row);
        } else if (!is_null_in(field, row)) {
            const rk_u64 rank = rank_in(field, row);
            own = {greater(own.greatest, rank), greater(own.not_least, ~rank), own.any_ones | rank,
                   own.any_zeros | ~rank};
        }
    }
    own = {warp_max(own.greatest), warp_max(own.not_least), warp_or(own.any_ones),
           warp_or(own.any_zeros)};
    if (rk_field_range *range = ranges + blockIdx.y; !lane()) {
        raise(&range->greatest, own.greatest);
        raise(&range->not_least, own.not_least);
        atomicOr(&range->any_ones, own.any_ones);
        atomicOr(&range->any_zeros, own.any_zeros);
    }
}

/* Bits [begin, end) of a field's value, counted from its highest, at the top of the result. A value
 * that has changed since the survey stays within its own bits. */
RK_DEVICE rk_u64 bits_in(const rk_field &field, rk_u32 begin, rk_u32 end, rk_u32 row) {
    const rk_u64 value = is_null_in(field, row) ? 0 : rank_in(field, row) - field.least;
    return value >> (field.equal_bits + field.bits - end) << (64 - (end - begin));
}

RK_DEVICE rk_u64 text_in(const rk_field &field, rk_u64 depth, rk_u32 bytes, rk_u32 row) {
    const rk_text text = rk_column_text_past(&field.column, row, depth);
    const rk_u8 *letters = (const rk_u8 *)field.column.values + text.start;
    rk_u64 head = 0;
    each_of<RK_MOST_TEXT_BYTES>(RK_MOST_TEXT_BYTES, [&](rk_u32 i) {
        head |= (rk_u64)(i < text.bytes ? letters[i] : 0) << (56 - 8 * i);
    });
    return rk_word_text(&field, bytes, head, text.bytes);
}

/* A row's word, at the top of 64 bits, where the sort begins. */
RK_DEVICE rk_u64 pack_word(const rk_fields &fields, const rk_word &word, rk_u32 row) {
    rk_u64 packed = 0;
    rk_u32 used = 0;
    rk_cursor at = word.from;
    for (; at.field < word.to.field; at = {at.field + 1, 0}) {
        const rk_field &field = fields.at[at.field];
        packed |= bits_in(field, at.depth, field.bits, row) >> used;
        used += field.bits - at.depth;
    }
    if (word.text_bytes)
        packed |= text_in(fields.at[at.field], at.depth, word.text_bytes, row) << (64 - word.bits);
    else if (at.depth < word.to.depth)
        packed |= bits_in(fields.at[at.field], at.depth, word.to.depth, row) >> used;
    return packed;
}

} // namespace rk
#endif
