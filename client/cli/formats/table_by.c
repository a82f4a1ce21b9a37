/* The keys that --by gives to a table. */
#include "client/cli/formats/table_by.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/order_by.h"
#include "proto/base/error.h"
#include "proto/base/escape.h"

#include <stdio.h>

/* How many columns have this name or, if none has, this name in another case. `column` is set to
 * the last of them. */
static size_t count_named(const first_row *first, const table *t, span name, size_t *column) {
    size_t exact = 0, alike = 0;
    for (size_t i = 0; i < t->columns && !first->is_data && name.size; i++) {
        span cell = cell_trim(first->cells[i]);
        if (cell.size != name.size || strncasecmp(cell.at, name.at, name.size) != 0)
            continue;
        if (span_equals(cell, name) || !exact)
            *column = i;
        exact += span_equals(cell, name);
        alike++;
    }
    return exact ? exact : alike;
}

static bool take_last_word(span *term, const char *word) {
    size_t size = strlen(word);
    if (term->size <= size || !span_set_has(" \t:", term->at[term->size - size - 1]) ||
        !span_is((span){term->at + term->size - size, size}, word))
        return false;
    *term = span_trim_end((span){term->at, term->size - size}, " \t:");
    return true;
}

/* Takes the words that follow the name. A column's own name may end with one of them. */
static span take_modifiers(const first_row *first, table *t, span term, table_key *key) {
    for (size_t column; !count_named(first, t, term, &column);) {
        if (take_last_word(&term, "nulls first")) {
            key->nulls_first = true;
        } else if (take_last_word(&term, "text")) {
            key->type = KEY_TEXT;
        } else if (take_last_word(&term, "number")) {
            key->type = KEY_NUMBER;
        } else if (!take_last_word(&term, "nulls last")) {
            bool descending;
            if (!order_by_take_direction(&term, &descending))
                break;
            key->descending = descending;
            t->has_directions = true;
            t->first_has_direction |= !t->key_count;
        }
    }
    return term;
}

static bool is_utf8(span text) {
    uint32_t character = 0;
    while (text.size && character != RK_NOT_UTF8)
        span_take(&text, rk_utf8_decode(text.at, text.size, &character));
    return character != RK_NOT_UTF8;
}

static rankd_status refuse_name(const first_row *first, const table *t, span name,
                                rankd_error *error) {
    if (first->is_data)
        return rk_invalid(error,
                          "--by names '%.*s', but with --no-header a column has only a "
                          "number, from 1 to %zu",
                          TABLE_QUOTED(name), t->columns);
    char names[112] = "";
    const char *advice = "if those are a title, give --skip";
    for (size_t i = 0, size = 0; i < t->columns; i++) {
        if (!is_utf8(first->cells[i]))
            advice = "they are not UTF-8, so give a number or convert the file with iconv";
        if (size + TABLE_QUOTED_BYTES + sizeof ", , ..." <= sizeof names)
            size += (size_t)sprintf(names + size, "%s%.*s", i ? ", " : "",
                                    TABLE_QUOTED(first->cells[i]));
        else
            memcpy(names + size, ", ...", sizeof ", ...");
    }
    return rk_invalid(error, "--by names '%.*s', which it lacks; its columns are %s; %s",
                      TABLE_QUOTED(name), names, advice);
}

/* 2 is a position or a name, #2 is a position, and "2" is a name. */
static rankd_status find_column(first_row *first, const table *t, span name, size_t *column,
                                rankd_error *error) {
    span digits = name;
    bool is_position = span_accept(&digits, "#");
    number n;
    bool is_number = number_scan(digits, &n) && n.spelling == NUMBER_INTEGER && !n.negative;
    if (name.size >= 2 && name.at[0] == '"' && name.at[name.size - 1] == '"')
        name = (span){name.at + 1, name.size - 2};
    bool may_be_name = !is_number || (first->is_header && !is_position);
    size_t named = may_be_name ? count_named(first, t, name, column) : 0;
    if (is_number && !n.huge && n.magnitude && n.magnitude <= t->columns) {
        if (named && *column != n.magnitude - 1)
            return rk_invalid(error,
                              "--by has %.*s, which is also the name of column %zu; write #%.*s "
                              "for the position, or \"%.*s\" for the name",
                              TABLE_QUOTED(name), *column + 1, TABLE_QUOTED(name),
                              TABLE_QUOTED(name));
        *column = n.magnitude - 1;
        return RANKD_OK;
    }
    if (is_number && !named)
        return rk_invalid(error,
                          "--by has %.*s, but the columns are numbered from 1 to %zu; if that is a "
                          "name, give --header, and if there are more columns, give --separator",
                          TABLE_QUOTED(name), t->columns);
    if (named > 1)
        return rk_invalid(error, "%zu columns are named '%.*s'; give --by a number, such as %zu",
                          named, TABLE_QUOTED(name), *column + 1);
    first->is_header = true;
    return named ? RANKD_OK : refuse_name(first, t, name, error);
}

static rankd_status add_term(first_row *first, table *t, span term, rankd_error *error) {
    if (t->key_count == RANKD_MAX_SORT_KEYS)
        return rk_invalid(error, "--by has more than %d columns", RANKD_MAX_SORT_KEYS);
    table_key key = {0};
    span name = take_modifiers(first, t, term, &key);
    if (find_column(first, t, name, &key.column, error))
        return RANKD_INVALID_ARGUMENT;
    for (uint32_t i = 0; i < t->key_count; i++)
        if (t->keys[i].column == key.column)
            return rk_invalid(error, "--by has '%.*s' twice", TABLE_QUOTED(name));
    snprintf(key.name, sizeof key.name, "%.*s", TABLE_QUOTED(name));
    key.is_guessed = !key.type;
    t->keys[t->key_count++] = key;
    return RANKD_OK;
}

/* A name in quotes may contain commas. */
static span take_term(span *list) {
    span rest = *list;
    span_take_while(&rest, " \t+-");
    if (span_accept(&rest, "\""))
        span_take_until(&rest, "\"");
    span_take_until(&rest, ",");
    return cell_trim(span_take(list, list->size - rest.size));
}

rankd_status table_by_parse(const char *list, first_row *first, table *t, rankd_error *error) {
    span rest = span_of(list);
    do {
        if (add_term(first, t, take_term(&rest), error))
            return RANKD_INVALID_ARGUMENT;
    } while (span_accept(&rest, ","));
    return RANKD_OK;
}
