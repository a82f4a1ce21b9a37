/* The keys that --by gives to a table. */
#ifndef RK_CLI_TABLE_BY_H
#define RK_CLI_TABLE_BY_H

#include "client/cli/formats/table.h"

/* A table's first row, which may be its header. */
typedef struct first_row {
    const span *cells;
    bool is_header; /* as far as is known. A column that is found by its name sets it */
    bool is_data;   /* --no-header is given */
} first_row;

/* `list` is, for example, "price desc, 3, zip text nulls first". `t->columns` must be set. */
rankd_status table_by_parse(const char *list, first_row *first, table *t, rankd_error *error);

#endif
