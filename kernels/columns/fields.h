/* How the keys of a table's rows become words that a sort of integers can order, on either engine.
 *
 * Each key is one or more fields: whether it is null, and then its value. A row's fields make one
 * string of bits that orders it, and a word is the next part of that string. Numbers give only the
 * bits that vary in their column, so several often share a word. */
#ifndef RK_FIELDS_H
#define RK_FIELDS_H

#include "kernels/columns/column.h"

/* The widest decimal has four limbs. */
enum { RK_MOST_FIELDS = 5 * RANKD_MAX_SORT_KEYS };

/* Text in a word is padded with zeros and followed by its length, so that "a" sorts before "a\0".
 * A length of one more than the word holds says that the text goes on. */
enum { RK_LENGTH_BITS = 3, RK_MOST_TEXT_BYTES = (1 << RK_LENGTH_BITS) - 2 };

typedef enum rk_field_kind { RK_NULL_FLAG, RK_BOOLEAN, RK_NUMBER, RK_TEXT } rk_field_kind;

typedef struct rk_field {
    rankd_column column;
    rk_field_kind kind;
    unsigned key;
    rk_key_order order; /* a field that is no number uses only its `flip` */
    unsigned limb;      /* which 64 bits of a decimal */
    /* Unless it is text, its value is (rank - least) >> equal_bits, which takes `bits`. */
    uint64_t least;
    unsigned equal_bits, bits;
} rk_field;

typedef struct rk_fields {
    rk_field at[RK_MOST_FIELDS];
    unsigned count;
    unsigned group_count; /* the first so many decide the groups, and share no word with others */
    unsigned word_bits;   /* the most that a word may have */
} rk_fields;

/* What a field's ranks span, leaving out the nulls. It is zeroed if there are none. */
typedef struct rk_field_range {
    rk_u64 greatest, not_least, any_ones, any_zeros;
} rk_field_range;

/* A place in the string: a field, and how many of its bits, or bytes of text, lie before. */
typedef struct rk_cursor {
    unsigned field;
    uint64_t depth;
} rk_cursor;

/* One word: the string from `from` up to `to`, and then `text_bytes` of the text that is there. */
typedef struct rk_word {
    rk_cursor from, to;
    unsigned text_bytes;
    unsigned bits;
} rk_word;

static inline void rk_fields_list_key(rk_fields *fields, const rankd_sort_key *key,
                                      unsigned number) {
    const rankd_column *column = &key->column;
    rk_field field = {*column, RK_NULL_FLAG, number, {0, !key->nulls_first}, 0, 0, 0, 0};
    if (column->validity)
        fields->at[fields->count++] = field;
    if (column->type == RANKD_COLUMN_TYPE_DECIMAL) {
        field.kind = RK_NUMBER;
        for (unsigned limbs = column->item_bytes / 8, limb = limbs; limb--;) {
            field.order =
                rk_key_order_of(limb + 1 == limbs ? RANKD_I64 : RANKD_U64, key->descending);
            field.limb = limb;
            fields->at[fields->count++] = field;
        }
        return;
    }
    if (column->type == RANKD_COLUMN_TYPE_NUMBER) {
        field.kind = RK_NUMBER;
        field.order = rk_key_order_of(column->dtype, key->descending);
    } else if (column->type == RANKD_COLUMN_TYPE_BOOLEAN) {
        field.kind = RK_BOOLEAN;
        field.order.flip = key->descending;
    } else {
        field.kind = RK_TEXT;
        field.order.flip = key->descending ? UINT64_MAX : 0;
    }
    fields->at[fields->count++] = field;
}

/* Lists every field. Words can be made of them once rk_fields_narrow() has their ranges. */
static inline void rk_fields_list(rk_fields *fields, const rankd_sort_columns_args *sort,
                                  unsigned word_bits) {
    fields->count = fields->group_count = 0;
    fields->word_bits = word_bits;
    for (unsigned key = 0; key < sort->key_count; key++)
        rk_fields_list_key(fields, &sort->keys[key], key);
}

/* Counts the bits up to the highest one that is set. */
RK_SHARED unsigned rk_bits_of(rk_u64 value) {
    unsigned bits = 0;
    for (; value; value >>= 1)
        bits++;
    return bits;
}

/* Keeps only the bits that vary in each field, and leaves out the fields that have none. */
RK_SHARED void rk_fields_narrow(rk_fields *fields, const rk_field_range *ranges,
                                unsigned group_keys) {
    const unsigned listed = fields->count;
    fields->count = 0;
    for (unsigned i = 0; i < listed; i++) {
        rk_field field = fields->at[i];
        const rk_u64 varying = ranges[i].any_ones & ranges[i].any_zeros;
        if (varying) {
            field.least = ~ranges[i].not_least;
            field.equal_bits = rk_bits_of(~varying & (varying - 1));
            field.bits = rk_bits_of((ranges[i].greatest - field.least) >> field.equal_bits);
        } else if (field.kind != RK_TEXT) {
            continue;
        }
        fields->group_count += field.key < group_keys;
        fields->at[fields->count++] = field;
    }
}

RK_SHARED bool rk_field_may_be_null(const rk_field *field) {
    return field->column.validity && field->kind != RK_NULL_FLAG;
}

/* The longest word that begins at a cursor. At the string's end it has no bits. */
RK_SHARED rk_word rk_word_at(const rk_fields *fields, rk_cursor from) {
    rk_word word = {from, from, 0, 0};
    const unsigned end = from.field < fields->group_count ? fields->group_count : fields->count;
    for (; word.to.field < end; word.to.field++, word.to.depth = 0) {
        const rk_field *field = &fields->at[word.to.field];
        const unsigned room = fields->word_bits - word.bits;
        if (field->kind == RK_TEXT) {
            const unsigned fitting = room > RK_LENGTH_BITS ? (room - RK_LENGTH_BITS) / 8 : 0;
            word.text_bytes = fitting < RK_MOST_TEXT_BYTES ? fitting : RK_MOST_TEXT_BYTES;
            word.bits += fitting ? 8 * word.text_bytes + RK_LENGTH_BITS : 0;
            break;
        }
        const unsigned left = field->bits - (unsigned)word.to.depth;
        word.bits += left < room ? left : room;
        if (left > room) {
            word.to.depth += room;
            break;
        }
    }
    return word;
}

/* Where the string goes on for the rows whose word is `value`. At its end, `field` is `count`. */
RK_SHARED rk_cursor rk_word_next(const rk_fields *fields, const rk_word *word, rk_u64 value) {
    rk_cursor next = word->to;
    if (!word->text_bytes)
        return next;
    const rk_u64 length = (value ^ fields->at[next.field].order.flip) % (1 << RK_LENGTH_BITS);
    next.depth = length > word->text_bytes ? next.depth + word->text_bytes : 0;
    next.field += length <= word->text_bytes;
    return next;
}

/* A text's part of a word. `head` begins with as many of its bytes as it has, up to `bytes`, and
 * the first of them is the highest. */
RK_SHARED rk_u64 rk_word_text(const rk_field *field, unsigned bytes, rk_u64 head, uint64_t length) {
    const unsigned below = 64 - 8 * bytes - RK_LENGTH_BITS;
    head &= ~(UINT64_MAX >> 8 * (length < bytes ? length : bytes));
    return ((head ^ field->order.flip) >> below) ^ (length <= bytes ? length : bytes + 1);
}

#endif
