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
