/* Checks a stretch of a table's rows, and collects their keys. */
#ifndef RK_CLI_TABLE_KEYS_H
#define RK_CLI_TABLE_KEYS_H

#include "client/cli/formats/table.h"

/* One key's cells. */
typedef struct key_cells {
    buffer values;        /* a short_number for each row of a KEY_NUMBER, and otherwise bytes */
    buffer ends;          /* for bytes: where each row's end, as uint32_t */
    buffer nulls;         /* the rows that have no value, as uint32_t */
    int places, decimals; /* the most digits of a KEY_NUMBER before its point, and after it */
    uint64_t numbers;     /* among the cells that were guessed to be text */
} key_cells;

/* It must not move between row_keys_init() and row_keys_fini(). */
typedef struct row_keys {
    const table *table;
    row_reader reader;
    uint32_t rows;
    uint64_t lines;
    buffer starts; /* where each row begins in the stretch, as uint32_t */
    key_cells cells[RANKD_MAX_SORT_KEYS];
    /* The first wrong row, with the count of the lines before it. Reading goes on past it. */
    rankd_error fault;
    uint64_t fault_lines;
} row_keys;

/* `likely_rows` only sizes the buffers. */
void row_keys_init(row_keys *k, const table *t, size_t likely_rows);
/* Does nothing to a zeroed struct, and leaves one. */
void row_keys_fini(row_keys *k);

/* Consumes the whole rows that begin within the first `size` bytes of `text`. Call it once. */
void row_keys_read(row_keys *k, span *text, size_t size, bool is_end);

/* Fails if a row was wrong, or memory ran out. `lines_before` is where the stretch begins. */
rankd_status row_keys_check(const row_keys *k, uint64_t lines_before, rankd_error *error);

/* Appends one string of bytes that compares as all the keys of a valid row do. It reuses `k`,
 * whose table must have no KEY_NUMBER. */
void row_keys_join(row_keys *k, span row, buffer *joined);

#endif
