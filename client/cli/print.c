/* Results on stdout, for people. */
#include "client/cli/print.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/record_text.h"
#include "client/cli/formats/text.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

/* A list of more than `most` items is shown as its first and last `edge` items. */
typedef struct abridgement {
    uint64_t most, edge;
} abridgement;

static const abridgement lines = {PRINT_MOST_LINES, PRINT_EDGE_LINES}, columns = {10, 4},
                         in_full = {UINT64_MAX, 0};

static bool is_left_out(uint64_t at, uint64_t count, abridgement limit) {
    return count > limit.most && at >= limit.edge && at < count - limit.edge;
}

/* Returns the next line to show, from `at` on. At the start of the gap, prints how long it is. */
static uint64_t next_line(uint64_t at, uint64_t count, abridgement limit) {
    if (!is_left_out(at, count, limit))
        return at;
    if (at == limit.edge)
        printf("... %" PRIu64 " more lines; -o FILE or a pipe gets them all ...\n",
               count - 2 * limit.edge);
    return count - limit.edge;
}

uint64_t print_next_line(uint64_t at, uint64_t count) {
    return next_line(at, count, lines);
}

/* A record ends its line, whatever `after` is. */
static void print_key(record_sink sink, piece keys, uint64_t position, char after) {
    if (keys.shape->record) {
        record_write(sink, keys.shape->record, piece_at(keys, position));
        return;
    }
    char text[NUMBER_TEXT_BYTES];
    number_format(keys.shape->dtype, piece_at(keys, position), text);
    printf("%s%c", text, after);
}

void print_keys(piece keys) {
    record_sink sink = record_sink_of(stdout, ' ');
    if (!sink.is_terminal || !keys.count) {
        text_write(stdout, keys, ' ');
        return;
    }
    const record_type *record = keys.shape->record;
    if (record && !keys.first)
        record_write_names(sink, record);
    uint64_t per_line = keys.shape->axes > 1 && !record ? array_length(keys.shape) : 1;
    uint64_t line_count = array_count(keys.shape) / per_line;
    for (uint64_t at = keys.first; at < keys.first + keys.count;) {
        uint64_t line = at / per_line, column = at % per_line;
        if (is_left_out(line, line_count, lines)) {
            at = (column ? line_count - lines.edge : next_line(line, line_count, lines)) * per_line;
        } else if (is_left_out(column, per_line, columns)) {
            fputs(column == columns.edge ? "... " : "", stdout);
            at += per_line - columns.edge - column;
        } else {
            print_key(sink, keys, at++, column + 1 < per_line ? ' ' : '\n');
        }
    }
}

static int column_width(const char *title, uint64_t largest) {
    return (int)rk_max(strlen(title), (uint64_t)snprintf(NULL, 0, "%" PRIu64, largest));
}

void print_ranking(piece keys, const int64_t *indices, uint64_t length) {
    const array *shape = keys.shape;
    uint64_t count = array_count(shape), width = array_length(shape);
    int row_width = column_width("row", array_rows(shape));
    int index_width = column_width("index", length ? length - 1 : 0);
    record_sink sink = record_sink_of(stdout, ' ');
    abridgement limit = sink.is_terminal ? lines : in_full;

    if (!keys.first && shape->axes > 1)
        printf("%*s  ", row_width, "row");
    if (!keys.first)
        printf("%*s  %s", index_width, "index", shape->record ? "" : "value\n");
    if (!keys.first && shape->record)
        record_write_names(sink, shape->record);
    for (uint64_t i = keys.first, end = i + keys.count; i < end && !ferror(stdout); i++) {
        i = next_line(i, count, limit);
        if (i >= end)
            break;
        if (shape->axes > 1)
            printf("%*" PRIu64 "  ", row_width, i / width);
        printf("%*" PRId64 "  ", index_width, indices[i - keys.first]);
        print_key(sink, keys, i, '\n');
    }
}

static void print_top(const rankd_sample_args *answer, uint64_t row) {
    const int64_t *tokens = answer->out_top_tokens;
    for (uint64_t at = row * answer->top_n; at < (row + 1) * answer->top_n && tokens[at] >= 0; at++)
        printf("  %" PRId64 ":%.4f", tokens[at], answer->out_top_logprobs[at]);
}

void print_draws(const rankd_sample_args *answer, bool numbered) {
    const int64_t *tokens = answer->out_tokens, *ranks = answer->out_ranks;
    uint64_t rows = answer->shape.rows, largest_seed = 0;
    for (uint64_t row = 0; row < rows; row++)
        largest_seed = rk_max(largest_seed, answer->out_seeds[row]);
    int row_width = column_width("row", rows), seed_width = column_width("seed", largest_seed);
    int width = column_width("token", answer->shape.length);
    abridgement limit = isatty(STDOUT_FILENO) ? lines : in_full;

    if (numbered)
        printf("%*s  ", row_width, "row");
    printf("%*s  %8s  %*s  %*s%s\n", width, "token", "logprob", width, "rank", seed_width, "seed",
           answer->top_n ? "  top token:logprob" : "");
    for (uint64_t row = 0; row < rows && !ferror(stdout); row++) {
        row = next_line(row, rows, limit);
        if (numbered)
            printf("%*" PRIu64 "  ", row_width, row);
        printf("%*" PRId64 "  %8.4f  %*" PRId64 "  %*" PRIu64, width, tokens[row],
               answer->out_logprobs[row], width, ranks[row], seed_width, answer->out_seeds[row]);
        print_top(answer, row);
        putchar('\n');
    }
    fflush(stdout); /* so that the table comes before the messages about failed rows */
}

rankd_status print_check(rankd_error *error) {
    if (fflush(stdout) || ferror(stdout))
        return rk_fail(error, RANKD_INTERNAL, "cannot write stdout: %s", strerror(errno));
    return RANKD_OK;
}
