/* How a table's text is laid out, and by which of its columns the rows are ordered. */
#ifndef RK_CLI_TABLE_H
#define RK_CLI_TABLE_H

#include "client/cli/formats/cell.h"
#include "client/cli/formats/rows.h"

#include <rankd_columns.h>

enum { TABLE_QUOTED_BYTES = 32 }; /* how much of a cell or a name a message shows */
#define TABLE_QUOTED(text) \
    (int)((text).size < TABLE_QUOTED_BYTES ? (text).size : TABLE_QUOTED_BYTES), (text).at

typedef enum key_type {
    KEY_UNSET,
    KEY_NUMBER,      /* kept as a short_number */
    KEY_WIDE_NUMBER, /* kept as cell_encode() gives it */
    KEY_TEXT,
    KEY_ROW, /* all of a row but its last byte, and then the only key */
} key_type;

typedef struct table_key {
    size_t column;
    key_type type;
    bool is_guessed; /* --by gave it no type */
    bool descending, nulls_first;
    char name[TABLE_QUOTED_BYTES + 1]; /* as --by gave it */
} table_key;

typedef struct table {
    dialect dialect;
    cell_style style;
    const char *ending; /* for a last row that has none */
    size_t columns;
    /* What stays above the rows: a byte-order mark, skipped lines and the header. */
    size_t top_bytes;
    uint64_t top_lines;
    uint64_t header_line; /* 0 if there is no header */
    table_key keys[RANKD_MAX_SORT_KEYS];
    uint32_t key_count;
    bool has_directions, first_has_direction;
} table;

#endif
