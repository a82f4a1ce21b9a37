/* The order that --by gives to records. */
#include "client/cli/formats/order_by.h"

#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>
#include <stdio.h>

enum { QUOTED_BYTES = 60 };
#define QUOTED(text) (int)rk_min((text).size, QUOTED_BYTES), (text).at

/* A field, and where in the record it lies. */
typedef struct place {
    const record_field *field;
    uint64_t offset;
} place;

static span trim(span text) {
    span_take_while(&text, " \t");
    return span_trim_end(text, " \t");
}

/* Finds a field by a path such as at.x. A field's own name may contain dots too. */
static place find(place parent, span path) {
    RECORD_FOR_EACH (field, parent.field) {
        place found = {field, parent.offset + field->offset};
        span rest = path;
        if (field->name.size > rest.size ||
            memcmp(span_take(&rest, field->name.size).at, field->name.at, field->name.size) != 0)
            continue;
        if (!rest.size)
            return found;
        if (field->count == 1 && span_accept(&rest, ".") && (found = find(found, rest)).field)
            return found;
    }
    return (place){0};
}

bool order_by_take_direction(span *term, bool *descending) {
    *descending = span_accept(term, "-");
    if (*descending || span_accept(term, "+"))
        return true;
    size_t size = term->size;
    while (size && !span_set_has(" \t:", term->at[size - 1]))
        size--;
    span word = {term->at + size, term->size - size};
    *descending = span_is(word, "desc") || span_is(word, "descending");
    if (!size || !(*descending || span_is(word, "asc") || span_is(word, "ascending")))
        return false;
    *term = span_trim_end((span){term->at, size}, " \t:");
    return true;
}

rankd_status order_by_refuse(const char *complaint, const record_type *type, rankd_error *error) {
    char names[160] = "";
    size_t size = 0;
    RECORD_FOR_EACH (field, type->fields) {
        if (size + QUOTED_BYTES + sizeof ", , ..." > sizeof names) {
            memcpy(names + size, ", ...", sizeof ", ...");
            break;
        }
        size += (size_t)sprintf(names + size, "%s%.*s", size ? ", " : "", QUOTED(field->name));
    }
    return rk_invalid(error, "%s; its fields are %s", complaint, names);
}

static rankd_status add_keys(order_by *by, place at, bool descending, rankd_error *error) {
    const record_field *field = at.field;
    rankd_record_order *order = &by->order;
    if (!field->dtype)
        return rk_invalid(error,
                          "--by cannot order '%.*s', which holds %s ('%.*s'); it takes strings, "
                          "times, booleans, and integers and floats of up to 64 bits",
                          QUOTED(field->name), record_kind_name(field->code), QUOTED(field->code));
    uint64_t bytes = field->count * field->bytes, all_bytes = bytes;
    for (uint32_t i = 0; i < order->field_count; i++) {
        if (order->fields[i].offset == at.offset)
            return rk_invalid(error, "--by has '%.*s' twice", QUOTED(field->name));
        all_bytes += by->sources[i]->count * by->sources[i]->bytes;
    }
    if (order->field_count == RANKD_MAX_FIELDS)
        return rk_invalid(error, "--by has more than %d fields", RANKD_MAX_FIELDS);
    if (all_bytes > RANKD_MAX_RECORD_KEY_BYTES)
        return rk_invalid(
            error, "with '%.*s', the fields of --by take %" PRIu64 " bytes, past the limit of %d%s",
            QUOTED(field->name), all_bytes, RANKD_MAX_RECORD_KEY_BYTES,
            field->kind == KIND_UNICODE ? "; each of its characters takes 4" : "");
    by->sources[order->field_count] = field;
    order->fields[order->field_count++] =
        (rankd_field){(uint32_t)at.offset, (uint32_t)(bytes / rankd_dtype_bytes(field->dtype)),
                      field->dtype, descending};
    return RANKD_OK;
}

/* Adds a field to the order. A nested struct adds all of its fields. */
static rankd_status add(order_by *by, place at, bool descending, rankd_error *error) {
    if (at.field->kind != KIND_STRUCT)
        return add_keys(by, at, descending, error);
    for (uint64_t i = 0; i < at.field->count; i++)
        RECORD_FOR_EACH (member, at.field)
            if (add(by, (place){member, at.offset + i * at.field->bytes + member->offset},
                    descending, error))
                return RANKD_INVALID_ARGUMENT;
    return RANKD_OK;
}

static rankd_status add_term(order_by *by, const record_type *type, span term, rankd_error *error) {
    place whole = {type->fields, 0}, found = find(whole, term);
    bool descending = false;
    if (!found.field && order_by_take_direction(&term, &descending)) {
        found = find(whole, term);
        by->has_directions = true;
        by->first_has_direction |= !by->order.field_count;
    }
    if (found.field)
        return add(by, found, descending, error);
    char complaint[2 * QUOTED_BYTES];
    snprintf(complaint, sizeof complaint, "--by names '%.*s', which it lacks", QUOTED(term));
    return order_by_refuse(complaint, type, error);
}

rankd_status order_by_parse(const char *list, const record_type *type, order_by *by,
                            rankd_error *error) {
    *by = (order_by){.order.record_bytes = (uint32_t)type->fields->bytes};
    span rest = span_of(list);
    do {
        if (add_term(by, type, trim(span_take_until(&rest, ",")), error))
            return RANKD_INVALID_ARGUMENT;
    } while (span_accept(&rest, ","));
    return by->order.field_count ? RANKD_OK : rk_invalid(error, "--by names nothing but padding");
}

static uint64_t swap_if(bool wanted, uint64_t key, size_t bytes) {
    return wanted ? __builtin_bswap64(key) >> (64 - 8 * bytes) : key;
}

/* The daemon needs little-endian keys. NaT is the least i64 but must sort last, so one is
 * subtracted from every time, which wraps NaT around to the greatest. */
static void recode(const order_by *by, piece records, bool back) {
    for (uint32_t i = 0; i < by->order.field_count; i++) {
        const rankd_field *field = &by->order.fields[i];
        bool swaps = by->sources[i]->big_endian;
        uint64_t shift = !record_is_time(by->sources[i]) ? 0 : back ? 1 : UINT64_MAX;
        size_t bytes = rankd_dtype_bytes(field->dtype);
        for (uint64_t record = 0; (swaps || shift) && record < records.count; record++) {
            char *at = (char *)records.data + record * by->order.record_bytes + field->offset;
            for (uint32_t left = field->count; left; left--, at += bytes) {
                uint64_t key = 0;
                memcpy(&key, at, bytes);
                key = swap_if(swaps && back, swap_if(swaps && !back, key, bytes) + shift, bytes);
                memcpy(at, &key, bytes);
            }
        }
    }
}

void order_by_encode(const order_by *by, piece records) {
    recode(by, records, false);
}

void order_by_decode(const order_by *by, piece records) {
    recode(by, records, true);
}
