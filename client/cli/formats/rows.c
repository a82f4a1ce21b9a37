/* Cuts the text of a table into rows and cells. libcsv does not say where a row ends, so it is
 * given one line at a time. */
#include "client/cli/formats/rows.h"

enum { CELL_GROWTH_BYTES = 1 << 14 };
enum { OPTIONS = CSV_REPALL_NL };

/* Spaces are part of a cell, as RFC 4180 has it. */
static int is_never_space(unsigned char byte) {
    (void)byte;
    return 0;
}

void row_reader_init(row_reader *r, dialect how, cell_visitor *visit, void *context) {
    *r = (row_reader){
        .line_end = how.line_end, .separator = how.separator, .visit = visit, .context = context};
    csv_init(&r->parser, OPTIONS | CSV_STRICT);
    csv_set_delim(&r->parser, (unsigned char)how.separator);
    csv_set_quote(&r->parser, how.no_quotes ? '\0' : CSV_QUOTE);
    csv_set_space_func(&r->parser, is_never_space);
    csv_set_blk_size(&r->parser, CELL_GROWTH_BYTES);
}

void row_reader_fini(row_reader *r) {
    csv_free(&r->parser);
}

static void end_cell(void *text, size_t size, void *context) {
    row_reader *r = context;
    if (r->ending)
        r->row->flaw = "mixes two kinds of line ending; quote the cell, or use one kind throughout";
    if (r->visit)
        r->visit(r->context, r->row->cells, (span){text, size});
    r->row->cells++;
}

static void end_line(int byte, void *context) {
    ((row_reader *)context)->ending = byte;
}

static size_t parse(row_reader *r, span *text, size_t size) {
    return span_take(text, csv_parse(&r->parser, text->at, size, end_cell, end_line, r)).size;
}

/* Text after a closing quote is an error, since it would swallow the rows that follow. A quote
 * within an unquoted cell, as in 5" disk, is harmless, so that one byte is parsed leniently. */
static const char *parse_line(row_reader *r, span line) {
    for (parse(r, &line, line.size); line.size; parse(r, &line, line.size)) {
        if (csv_error(&r->parser) != CSV_EPARSE)
            return "has a cell that does not fit in memory";
        if (r->parser.quoted)
            return "has text after a closing quote; double each quote within a quoted cell, or "
                   "give --no-quotes";
        csv_set_opts(&r->parser, OPTIONS);
        parse(r, &line, 1);
        csv_set_opts(&r->parser, OPTIONS | CSV_STRICT);
    }
    return NULL;
}

bool row_read(row_reader *r, span *text, bool is_end, table_row *row) {
    span rest = *text;
    *row = (table_row){0};
    r->row = row;
    r->ending = 0;
    const char *flaw = NULL;
    while (r->ending != r->line_end && !flaw) {
        const char *end = memchr(rest.at, r->line_end, rest.size);
        if (!end && !(is_end && rest.size))
            break;
        span line = span_take(&rest, end ? (size_t)(end + 1 - rest.at) : rest.size);
        row->lines++;
        if (text->size - rest.size > ROW_MOST_BYTES)
            flaw = "begins a row of more than 512 MiB; close any quote in it, or give --no-quotes";
        else if (!r->separator)
            r->ending = (unsigned char)r->line_end;
        else if (!(flaw = parse_line(r, line)) && !end)
            flaw = parse_line(r, (span){&r->line_end, 1});
    }
    if (r->ending != r->line_end) {
        csv_fini(&r->parser, NULL, NULL, NULL);
        if (!flaw && !(is_end && row->lines))
            return false;
        row->flaw =
            flaw ? flaw : "opens a quote that is never closed; close it, or give --no-quotes";
    }
    row->bytes = span_take(text, text->size - rest.size);
    return true;
}

bool row_is_blank(table_row row) {
    return !span_trim_end(row.bytes, " \t\r\n").size;
}
