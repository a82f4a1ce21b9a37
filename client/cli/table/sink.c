/* Where a table's rows go. */
#include "client/cli/table/sink.h"

#include "client/cli/formats/text_line.h"
#include "client/cli/progress.h"
#include "proto/base/error.h"
#include "proto/base/escape.h"

#include <unistd.h>

/* Tabs are harmless, and line up the columns. */
static void show_row(FILE *file, span row) {
    row = span_trim_end(row, "\r\n");
    while (row.size) {
        uint32_t character;
        span next = span_take(&row, rk_utf8_decode(row.at, row.size, &character));
        char shown[RK_ESCAPE_GROWTH * sizeof character + 1];
        rk_escape(next.at, next.size, shown, sizeof shown);
        fputs(character == '\t' ? "\t" : shown, file);
    }
    putc('\n', file);
}

rankd_status row_sink_open(row_sink *sink, output *out, bool abridges, span top,
                           rankd_error *error) {
    sink->out = out;
    sink->is_terminal = isatty(fileno(out->file));
    sink->abridges = abridges && sink->is_terminal;
    if (!sink->is_terminal)
        return output_write_bytes(out, top, error);
    progress_end(); /* or it would be drawn among the rows */
    span_accept(&top, TEXT_BYTE_ORDER_MARK);
    while (top.size) {
        show_row(out->file, span_take_until(&top, "\r\n"));
        span_accept(&top, "\r");
        span_accept(&top, "\n");
    }
    return RANKD_OK;
}

rankd_status row_sink_write(row_sink *sink, span rows, rankd_error *error) {
    if (!sink->is_terminal)
        return output_write_bytes(sink->out, rows, error);
    buffer *held = &sink->held[sink->rows % PRINT_MOST_LINES];
    if (sink->rows++ < PRINT_EDGE_LINES || !sink->abridges) {
        show_row(sink->out->file, rows);
        return RANKD_OK;
    }
    held->size = 0;
    buffer_append(held, rows.at, rows.size);
    return held->has_failed ? rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory to show a row")
                            : RANKD_OK;
}

void row_sink_flush(row_sink *sink) {
    for (uint64_t row = PRINT_EDGE_LINES; sink->abridges && row < sink->rows; row++) {
        row = print_next_line(row, sink->rows);
        show_row(sink->out->file, buffer_span(&sink->held[row % PRINT_MOST_LINES]));
    }
}

void row_sink_fini(row_sink *sink) {
    for (size_t i = 0; i < PRINT_MOST_LINES; i++)
        buffer_fini(&sink->held[i]);
}
