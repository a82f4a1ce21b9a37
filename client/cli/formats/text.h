/* Text with one number a line. Reading takes two passes, so that the caller can place the keys. */
#ifndef RK_CLI_TEXT_H
#define RK_CLI_TEXT_H

#include "client/cli/formats/array.h"
#include "client/cli/formats/span.h"

#include <stdio.h>

typedef struct text_summary {
    array shape;
    uint64_t header_line; /* the line that was skipped as a header, or 0 */
} text_summary;

/* Whether there is no byte that only binary data has. */
bool text_plausible(span bytes);

/* Checks and counts the numbers. With `dtype` unset, picks the first of i64, u64 and f64 that keeps
 * every integer exact. */
rankd_status text_scan(span text, rankd_dtype dtype, text_summary *summary, rankd_error *error);

/* Fills `keys`, whose shape text_scan() gave for the same text. Fails if a number does not fit. */
rankd_status text_parse(span text, const array *keys, rankd_error *error);

/* One number a line or, with several axes, one row a line. Failures show in ferror(). */
void text_write(FILE *file, const array *a, char separator);

#endif
