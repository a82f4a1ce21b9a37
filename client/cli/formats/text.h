/* Text with one number a line, read some lines at a time. Finding the type takes a pass of its own.
 */
#ifndef RK_CLI_TEXT_H
#define RK_CLI_TEXT_H

#include "client/cli/formats/array.h"
#include "client/cli/formats/span.h"

#include <stdio.h>

/* One pass over a text. Zero it first. */
typedef struct text_reader {
    uint64_t lines, count; /* of lines and of numbers so far */
    uint64_t header_line;  /* the line that was skipped as a header, or 0 */
    bool not_i64, not_u64;
    rankd_error if_no_number, if_f64; /* refusals that later lines can make moot */
} text_reader;

/* Whether there is no byte that only binary data has. */
bool text_plausible(span bytes);

/* Of text that goes on, the lines that are complete. Refuses if there is none. */
rankd_status text_whole_lines(const text_reader *r, span *text, rankd_error *error);

/* Checks and counts the numbers in `lines`, and consumes them. */
rankd_status text_scan(text_reader *r, span *lines, rankd_error *error);

/* Consumes `lines` until `room` is full, and takes what it has filled off `room`. Fails if a number
 * does not fit the type. */
rankd_status text_parse(text_reader *r, span *lines, piece *room, rankd_error *error);

/* After the last line. With `dtype` unset, picks the first of i64, u64 and f64 that keeps every
 * scanned integer exact. */
rankd_status text_conclude(const text_reader *r, rankd_dtype dtype, array *shape,
                           rankd_error *error);

/* One number a line or, with several axes, one row a line. Records take a line each, below their
 * names. Failures show in ferror(). */
void text_write(FILE *file, piece next, char separator);

#endif
