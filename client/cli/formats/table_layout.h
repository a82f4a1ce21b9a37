/* Finds a table's separator, header and keys from its first rows. */
#ifndef RK_CLI_TABLE_LAYOUT_H
#define RK_CLI_TABLE_LAYOUT_H

#include "client/cli/formats/table.h"
#include "client/cli/formats/text.h"

/* What the options say. A zero leaves the matter to the text. */
typedef struct table_hints {
    bool is_lines; /* plain lines, with no cells */
    char separator;
    bool no_quotes;
    uint64_t skip_lines;
    text_header header;
    cell_style style;
    const char *by;
} table_hints;

/* Guesses that the user must be told of. One that was not made is empty. */
typedef struct table_guesses {
    char separator[128], header[128], order[128];
} table_guesses;

/* `head` is the start of the text, or all of it if `is_end`. A key that --by gave no type is left
 * with KEY_UNSET. */
rankd_status table_find_layout(span head, bool is_end, const table_hints *hints, table *t,
                               table_guesses *guesses, rankd_error *error);

/* Whether a text is lines of words, and not a list of numbers with mistakes in it. */
bool table_is_words(span head, text_header header);

#endif
