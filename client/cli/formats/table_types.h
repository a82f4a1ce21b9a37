/* Decides whether each key of a table is a number or text, by a vote of its first cells. */
#ifndef RK_CLI_TABLE_TYPES_H
#define RK_CLI_TABLE_TYPES_H

#include "client/cli/formats/table.h"

/* Set `table`, and zero the rest. */
typedef struct type_vote {
    table *table;
    uint64_t kinds[RANKD_MAX_SORT_KEYS][CELL_KINDS];
    char dates[RANKD_MAX_SORT_KEYS][TABLE_QUOTED_BYTES + 1]; /* an example */
} type_vote;

/* Counts and consumes whole rows of `text`. Returns whether it needs the rows that follow, because
 * a key has had only empty cells. */
bool type_vote_count(type_vote *vote, span *text, bool is_end);

/* Gives every key a type. Refuses dates that would be out of order as text. */
rankd_status type_vote_conclude(const type_vote *vote, rankd_error *error);

#endif
