/* Decides whether each key of a table is a number or text. A cell that disagrees with the vote is
 * later refused or reported, so it never changes the type. */
#include "client/cli/formats/table_types.h"

#include "proto/base/error.h"
#include "proto/base/size.h"

#include <stdio.h>

enum { ENOUGH_VOTES = 1000 };

static void count_cell(void *context, size_t column, span cell) {
    type_vote *vote = context;
    const table *t = vote->table;
    for (uint32_t i = 0; i < t->key_count; i++) {
        if (t->keys[i].column != column || t->keys[i].type)
            continue;
        cell_kind kind = cell_classify(&t->style, cell);
        if (!vote->kinds[i][kind]++ && kind == CELL_DATE)
            snprintf(vote->dates[i], sizeof vote->dates[i], "%.*s", TABLE_QUOTED(cell));
    }
}

static uint64_t for_number(const uint64_t *kinds) {
    return kinds[CELL_NUMBER] + kinds[CELL_FORMATTED];
}

static uint64_t for_text(const uint64_t *kinds) {
    return kinds[CELL_WORDS] + kinds[CELL_DATE];
}

static uint64_t fewest_votes(const type_vote *vote) {
    uint64_t fewest = UINT64_MAX;
    for (uint32_t i = 0; i < vote->table->key_count; i++)
        if (!vote->table->keys[i].type)
            fewest = rk_min(fewest, for_number(vote->kinds[i]) + for_text(vote->kinds[i]));
    return fewest;
}

bool type_vote_count(type_vote *vote, span *text, bool is_end) {
    row_reader reader;
    row_reader_init(&reader, vote->table->dialect, count_cell, vote);
    bool has_read = false;
    for (table_row row; fewest_votes(vote) < ENOUGH_VOTES && row_read(&reader, text, is_end, &row);)
        has_read = true;
    row_reader_fini(&reader);
    return !fewest_votes(vote) && has_read && !is_end;
}

rankd_status type_vote_conclude(const type_vote *vote, rankd_error *error) {
    for (uint32_t i = 0; i < vote->table->key_count; i++) {
        table_key *key = &vote->table->keys[i];
        const uint64_t *kinds = vote->kinds[i];
        if (key->type)
            continue;
        if (kinds[CELL_DATE] > kinds[CELL_WORDS] + for_number(kinds))
            return rk_invalid(error,
                              "column %s has dates such as \"%s\", whose text is not in the order "
                              "of time; write them like 2024-12-31, or give --by '%s text'",
                              key->name, vote->dates[i], key->name);
        bool has_only_marks = kinds[CELL_MISSING] && !kinds[CELL_SPECIAL] && !for_number(kinds);
        key->type = has_only_marks || for_text(kinds) > for_number(kinds) ? KEY_TEXT : KEY_NUMBER;
    }
    return RANKD_OK;
}
