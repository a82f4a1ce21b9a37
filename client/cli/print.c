/* Results on stdout, for people. */
#include "client/cli/print.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/text.h"
#include "proto/size.h"

#include <inttypes.h>
#include <unistd.h>

/* More than `most` items are cut down to the `edge` at each end. */
typedef struct abridgement {
    uint64_t most, edge;
} abridgement;

static const abridgement lines = {100, 10}, columns = {10, 4}, in_full = {UINT64_MAX, 0};

/* How many items to leave out before item `at`. */
static uint64_t gap_before(uint64_t at, uint64_t count, abridgement limit) {
    return count > limit.most && at == limit.edge ? count - 2 * limit.edge : 0;
}

static uint64_t skip_lines(uint64_t at, uint64_t count, abridgement limit) {
    uint64_t gap = gap_before(at, count, limit);
    if (gap)
        printf("... %" PRIu64 " more lines; -o FILE or a pipe gets them all ...\n", gap);
    return gap;
}

static void print_key(const array *keys, uint64_t position, char after) {
    char text[NUMBER_TEXT_BYTES];
    number_format(keys->dtype, array_at(keys, position), text);
    printf("%s%c", text, after);
}

void print_keys(const array *keys) {
    if (!isatty(STDOUT_FILENO) || !array_count(keys)) {
        text_write(stdout, keys, ' ');
        return;
    }
    uint64_t per_line = keys->axes > 1 ? array_length(keys) : 1;
    uint64_t line_count = array_count(keys) / per_line;
    for (uint64_t line = 0; line < line_count; line++) {
        line += skip_lines(line, line_count, lines);
        for (uint64_t column = 0; column < per_line; column++) {
            uint64_t gap = gap_before(column, per_line, columns);
            if (gap)
                printf("... ");
            column += gap;
            print_key(keys, line * per_line + column, column + 1 < per_line ? ' ' : '\n');
        }
    }
}

static int column_width(const char *title, uint64_t largest) {
    return (int)rk_max(strlen(title), (uint64_t)snprintf(NULL, 0, "%" PRIu64, largest));
}

void print_ranking(const array *keys, const array *indices) {
    const int64_t *index = indices->data;
    uint64_t count = array_count(keys), width = array_length(keys), largest = 0;
    for (uint64_t i = 0; i < count; i++)
        largest = rk_max(largest, (uint64_t)index[i]);
    int row_width = column_width("row", array_rows(keys));
    int index_width = column_width("index", largest);
    abridgement limit = isatty(STDOUT_FILENO) ? lines : in_full;

    if (keys->axes > 1)
        printf("%*s  ", row_width, "row");
    printf("%*s  value\n", index_width, "index");
    for (uint64_t i = 0; i < count && !ferror(stdout); i++) {
        i += skip_lines(i, count, limit);
        if (keys->axes > 1)
            printf("%*" PRIu64 "  ", row_width, i / width);
        printf("%*" PRId64 "  ", index_width, index[i]);
        print_key(keys, i, '\n');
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
        row += skip_lines(row, rows, limit);
        if (numbered)
            printf("%*" PRIu64 "  ", row_width, row);
        printf("%*" PRId64 "  %8.4f  %*" PRId64 "  %*" PRIu64, width, tokens[row],
               answer->out_logprobs[row], width, ranks[row], seed_width, answer->out_seeds[row]);
        print_top(answer, row);
        putchar('\n');
    }
    fflush(stdout); /* before any word on stderr about the rows that failed */
}
