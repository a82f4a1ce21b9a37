/* Where a table's rows go: to a file unchanged, or to a terminal as harmless text. */
#ifndef RK_CLI_SINK_H
#define RK_CLI_SINK_H

#include "client/cli/formats/buffer.h"
#include "client/cli/output.h"
#include "client/cli/print.h"

/* Zero it first. */
typedef struct row_sink {
    output *out; /* NULL if the rows are not wanted */
    bool is_terminal, abridges;
    uint64_t rows;
    buffer held[PRINT_MOST_LINES]; /* the latest rows, until it is known whether they are shown */
} row_sink;

/* Writes what stands above the rows. If `abridges`, a terminal gets only the ends of many rows. */
rankd_status row_sink_open(row_sink *sink, output *out, bool abridges, span top,
                           rankd_error *error);

/* Takes whole rows, and for a terminal exactly one. */
rankd_status row_sink_write(row_sink *sink, span rows, rankd_error *error);

/* Shows the rows that it has held back. */
void row_sink_flush(row_sink *sink);
void row_sink_fini(row_sink *sink);

#endif
