/* Cuts the text of a table into rows and cells, with libcsv. */
#ifndef RK_CLI_ROWS_H
#define RK_CLI_ROWS_H

#include "client/cli/formats/span.h"

#include <csv.h>
#include <stdint.h>

/* A longer row is flawed, so offsets into a few rows fit in 32 bits. */
enum { ROW_MOST_BYTES = 1 << 29 };

typedef struct dialect {
    char separator; /* 0 for plain lines, which have no cells */
    char line_end;  /* LF, which a CR may precede, or CR */
    bool no_quotes; /* a quotation mark is an ordinary character */
} dialect;

typedef struct table_row {
    span bytes; /* with its line ending, if it has one */
    size_t cells;
    uint64_t lines;
    const char *flaw; /* what is wrong with it and what would work, or NULL */
} table_row;

/* The cell has lost its quotes, and is valid only during the call. Columns count from 0. */
typedef void cell_visitor(void *context, size_t column, span cell);

typedef struct row_reader {
    struct csv_parser parser;
    char line_end, separator;
    cell_visitor *visit; /* may be NULL */
    void *context;
    table_row *row; /* the one that is being read */
    int ending;     /* the last CR or LF outside quotes in this row, or 0 */
} row_reader;

void row_reader_init(row_reader *r, dialect how, cell_visitor *visit, void *context);
void row_reader_fini(row_reader *r);

/* Takes the next row from `text` and visits its cells. `is_end` says that no more text follows.
 * Returns false if there is no whole row, though it may have visited some cells and changed `row`.
 */
bool row_read(row_reader *r, span *text, bool is_end, table_row *row);

/* Whether it has nothing but white space. */
bool row_is_blank(table_row row);

#endif
