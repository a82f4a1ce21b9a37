/* As many of a table's rows as fit in memory, read and parsed on all cores. */
#ifndef RK_CLI_BATCH_H
#define RK_CLI_BATCH_H

#include "client/cli/budget.h"
#include "client/cli/formats/table_keys.h"
#include "client/cli/source.h"

/* The part of a batch that one task reads and parses. Offsets are into the batch's text. */
typedef struct chunk {
    size_t begin, end;   /* its share of the text */
    size_t line_ends;    /* within that */
    size_t start, stop;  /* its rows, which are those that begin in its share */
    size_t second_guess; /* of its start: where the chunk before it first stopped */
    uint64_t first_row;
    int read_errno;
    row_keys keys;
} chunk;

/* A place between two rows of the input. */
typedef struct table_place {
    uint64_t bytes, lines, rows;
} table_place;

/* Set the first four fields, and zero the rest. */
typedef struct batch {
    const source *from;
    table *table; /* a KEY_NUMBER is widened when its numbers need that */
    const budget *allowed;
    uint64_t most_bytes; /* of text, besides what the budget allows */

    table_place first, next; /* of this batch and of the one that follows */
    bool is_last;
    uint64_t rows;
    char *text;       /* in which the last row has been given a line ending */
    uint64_t *starts; /* of each row in the text, and then of what follows them */
    size_t size, text_bytes, starts_bytes;
    chunk *chunks;
    size_t chunk_count;
} batch;

/* Replaces the rows by those at `next`. There is at least one, unless the table has none left. */
rankd_status batch_load(batch *b, rankd_error *error);

/* Frees the rows. The batch can be loaded again. */
void batch_clear(batch *b);

/* How many digits a KEY_NUMBER needs before its point and after it, to hold all of its cells. */
void batch_digits(const batch *b, uint32_t key, int *places, int *decimals);

static inline span batch_row(const batch *b, uint64_t row) {
    return (span){b->text + b->starts[row], b->starts[row + 1] - b->starts[row]};
}

#endif
