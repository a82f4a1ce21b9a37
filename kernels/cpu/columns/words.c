/* Surveying a table's keys, and packing them into words. */
#include "kernels/cpu/columns/words.h"

#include "kernels/cpu/items.h"

#include <assert.h>
#include <endian.h>

#define SPECIALISED static inline __attribute__((always_inline))

static rk_u64 low_mask(unsigned bits) {
    return ((rk_u64)1 << bits) - 1;
}

SPECIALISED void read_numbers(const rk_field *field, size_t bytes, rk_key_order order,
                              const rk_u64 *rows, size_t count, rk_u64 *restrict ranks) {
    const void *values = field->column.values;
    const uint64_t limbs = field->column.item_bytes / bytes, limb = field->limb;
    for (size_t i = 0; i < count; i++)
        ranks[i] = rk_rank_at(order, bytes, values, rows[i] * limbs + limb);
}

/* For a field that is not text. The rank of a null value means nothing. */
static void read_ranks(const rk_field *field, const rk_u64 *rows, size_t count,
                       rk_u64 *restrict ranks) {
    const rankd_column column = field->column;
    const rk_key_order order = field->order, of_integers = {0, order.flip};
    if (field->kind != RK_NUMBER) {
        const void *bits = field->kind == RK_NULL_FLAG ? column.validity : column.values;
        for (size_t i = 0; i < count; i++)
            ranks[i] = rk_column_bit(&column, bits, rows[i]) ^ order.flip;
    } else if (column.item_bytes >= 8) {
        read_numbers(field, 8, order, rows, count, ranks);
    } else if (column.item_bytes == 4) {
        read_numbers(field, 4, order, rows, count, ranks);
    } else if (column.item_bytes == 2) {
        read_numbers(field, 2, order, rows, count, ranks);
    } else {
        read_numbers(field, 1, of_integers, rows, count, ranks);
    }
}

static void read_texts(const rk_field *field, uint64_t depth, const rk_u64 *rows, size_t count,
                       rk_text *restrict texts) {
    const rankd_column column = field->column;
    for (size_t i = 0; i < count; i++) {
        texts[i] = rk_column_text_past(&column, rows[i], depth);
        if (column.values)
            __builtin_prefetch((const char *)column.values + texts[i].start);
    }
}

typedef struct survey {
    const rk_field *field;
    _Atomic uint64_t greatest, not_least, any_ones, any_zeros, fault;
} survey;

static void survey_ranks(void *context, uint64_t begin, uint64_t end) {
    survey *self = context;
    const rk_field field = *self->field;
    rk_u64 least = UINT64_MAX, greatest = 0, any_ones = 0, any_zeros = 0;
    rk_u64 rows[RK_WORD_BATCH], ranks[RK_WORD_BATCH];
    while (begin < end) {
        size_t count = 0;
        for (uint64_t stop = rk_min(begin + RK_WORD_BATCH, end); begin < stop; begin++) {
            rows[count] = begin;
            count += !rk_field_may_be_null(&field) || rk_column_is_valid(&field.column, begin);
        }
        read_ranks(&field, rows, count, ranks);
        for (size_t i = 0; i < count; i++) {
            least = rk_min(least, ranks[i]);
            greatest = rk_max(greatest, ranks[i]);
            any_ones |= ranks[i];
            any_zeros |= ~ranks[i];
        }
    }
    rk_raise(&self->greatest, greatest);
    rk_raise(&self->not_least, ~least);
    self->any_ones |= any_ones;
    self->any_zeros |= any_zeros;
}

static void check_offsets(void *context, uint64_t begin, uint64_t end) {
    survey *self = context;
    const rankd_column column = self->field->column;
    while (begin < end && rk_column_text(&column, begin, &(rk_text){0}))
        begin++;
    if (begin < end)
        rk_raise(&self->fault, ~((RK_FAULT_OFFSETS + self->field->key) * RK_FAULT_KIND + begin));
}

bool rk_fields_survey(rk_fields *fields, const rankd_sort_columns_args *sort, const rk_team *team,
                      rk_outcome *outcome) {
    rk_field_range ranges[RK_MOST_FIELDS] = {0};
    rk_fields_list(fields, sort, 64 - rk_bit_length(sort->shape.length));
    for (unsigned i = 0; i < fields->count && !outcome->fault; i++) {
        survey found = {.field = &fields->at[i]};
        if (!rk_team_stretches(team, sort->shape.length, sizeof(rk_u64),
                               found.field->kind == RK_TEXT ? check_offsets : survey_ranks, &found))
            return false;
        outcome->fault = found.fault;
        ranges[i] =
            (rk_field_range){found.greatest, found.not_least, found.any_ones, found.any_zeros};
    }
    rk_fields_narrow(fields, ranges, sort->group_keys);
    return true;
}

/* Appends bits [begin, end) of a field's value, counted from its highest. The mask keeps a value
 * that has changed since the survey within its own bits. */
static void append_bits(const rk_field *field, unsigned begin, unsigned end, const rk_u64 *rows,
                        size_t count, rk_u64 *restrict words) {
    rk_u64 ranks[RK_WORD_BATCH];
    const rk_u64 least = field->least, mask = low_mask(end - begin);
    const unsigned below = field->equal_bits + field->bits - end;
    read_ranks(field, rows, count, ranks);
    for (size_t i = 0; i < count && rk_field_may_be_null(field); i++)
        ranks[i] = rk_column_is_valid(&field->column, rows[i]) ? ranks[i] : least;
    for (size_t i = 0; i < count; i++)
        words[i] = words[i] << (end - begin) | ((ranks[i] - least) >> below & mask);
}

/* Up to the first 8 bytes of a text, the first of them highest. */
static inline rk_u64 load_head(const rankd_column *column, rk_text text) {
    rk_u64 head = 0;
    if (!column->values) /* every text is empty */
        return 0;
    if (text.start + sizeof head <= column->values_bytes)
        memcpy(&head, (const char *)column->values + text.start, sizeof head);
    else
        memcpy(&head, (const char *)column->values + text.start, text.bytes);
    return be64toh(head);
}

static void append_text(const rk_field *field, uint64_t depth, unsigned bytes, const rk_u64 *rows,
                        size_t count, rk_u64 *restrict words) {
    assert(bytes <= RK_MOST_TEXT_BYTES);
    const rk_field own = *field;
    rk_text texts[RK_WORD_BATCH];
    read_texts(&own, depth, rows, count, texts);
    for (size_t i = 0; i < count; i++)
        words[i] = words[i] << (8 * bytes + RK_LENGTH_BITS) |
                   rk_word_text(&own, bytes, load_head(&own.column, texts[i]), texts[i].bytes);
}

static void list_rows(const rk_fields *fields, const rk_u64 *items, size_t count,
                      rk_u64 *restrict rows) {
    for (size_t i = 0; i < count; i++)
        rows[i] = rk_item_row(fields, items[i]);
}

void rk_word_pack(const rk_fields *fields, const rk_word *word, rk_u64 *items, size_t count) {
    const rk_cursor to = word->to;
    const unsigned row_bits = rk_item_row_bits(fields);
    rk_u64 rows[RK_WORD_BATCH];
    for (size_t batch; (batch = rk_min(count, RK_WORD_BATCH)); items += batch, count -= batch) {
        list_rows(fields, items, batch, rows);
        memset(items, 0, batch * sizeof *items);
        rk_cursor at = word->from;
        for (; at.field < to.field; at = (rk_cursor){at.field + 1, 0})
            append_bits(&fields->at[at.field], (unsigned)at.depth, fields->at[at.field].bits, rows,
                        batch, items);
        if (word->text_bytes)
            append_text(&fields->at[to.field], to.depth, word->text_bytes, rows, batch, items);
        else if (at.depth < to.depth)
            append_bits(&fields->at[to.field], (unsigned)at.depth, (unsigned)to.depth, rows, batch,
                        items);
        for (size_t i = 0; i < batch; i++)
            items[i] = items[i] << row_bits | rows[i];
    }
}

void rk_fields_prefetch(const rk_fields *fields, rk_cursor at, const rk_u64 *items, size_t count) {
    if (!count)
        return;
    const rk_field *field = &fields->at[at.field];
    if (field->kind == RK_NULL_FLAG && at.field + 1 < fields->count)
        field++;
    rk_u64 rows[RK_WORD_BATCH];
    rk_text texts[RK_WORD_BATCH];
    list_rows(fields, items, count, rows);
    if (field->kind == RK_TEXT)
        read_texts(field, at.depth, rows, count, texts);
    for (size_t i = 0; i < count && field->kind == RK_NUMBER; i++)
        __builtin_prefetch((const char *)field->column.values + rows[i] * field->column.item_bytes);
}

static uint64_t count_equal_bytes(const char *values, rk_text a, rk_text b, uint64_t most) {
    most = rk_min(most, rk_min(a.bytes, b.bytes));
    if (!most || memcmp(values + a.start, values + b.start, most) == 0)
        return most;
    uint64_t equal = 0;
    while (equal < most && values[a.start + equal] == values[b.start + equal])
        equal++;
    return equal;
}

uint64_t rk_fields_shared_bytes(const rk_fields *fields, rk_cursor at, rk_u64 model,
                                const rk_u64 *items, size_t count, uint64_t most_bytes,
                                rk_meter *meter) {
    enum { BATCH = 32 }; /* short, since most calls end at once */
    const rk_field *field = &fields->at[at.field];
    rk_u64 rows[BATCH] = {rk_item_row(fields, model)};
    rk_text of_model, texts[BATCH];
    read_texts(field, at.depth, rows, 1, &of_model);
    uint64_t shared = rk_min(most_bytes, of_model.bytes);
    for (size_t batch; shared && (batch = rk_min(count, BATCH)); items += batch, count -= batch) {
        if (!rk_meter_add(meter, batch * (1 + shared / RK_WORK_BYTES)))
            return 0;
        list_rows(fields, items, batch, rows);
        read_texts(field, at.depth, rows, batch, texts);
        for (size_t i = 0; i < batch; i++)
            shared = count_equal_bytes(field->column.values, of_model, texts[i], shared);
    }
    return shared;
}
