/* What one cell of a table holds. Numbers are read exactly, and are never rounded to floats. */
#ifndef RK_CLI_CELL_H
#define RK_CLI_CELL_H

#include "client/cli/formats/buffer.h"

#include <stdint.h>

/* Without a mark, numbers have a decimal point and no grouped digits. */
typedef enum decimal_mark { DECIMAL_UNSET, DECIMAL_POINT, DECIMAL_COMMA } decimal_mark;

typedef struct cell_style {
    decimal_mark decimal;
    const char *nulls; /* words that count as empty, separated by commas, or NULL */
} cell_style;

typedef enum cell_kind {
    CELL_EMPTY,
    CELL_NUMBER,
    CELL_SPECIAL,   /* nan or inf, which may also be words */
    CELL_MISSING,   /* such as NA */
    CELL_FORMATTED, /* a number that is not read as it stands, such as 1,5 or $5 */
    CELL_DATE,      /* one whose year comes last, so that its text is in no useful order */
    CELL_WORDS,
    CELL_KINDS
} cell_kind;

/* In ascending order, apart from the first. */
typedef enum number_class {
    CLASS_NULL,
    CLASS_MINUS_INFINITY,
    CLASS_NEGATIVE,
    CLASS_ZERO,
    CLASS_POSITIVE,
    CLASS_INFINITY,
    CLASS_NAN,
} number_class;

/* The most digits of a 128-bit integer. */
enum { CELL_MOST_PLACES = 38 };

/* magnitude * 10^exponent. A table keeps one for each row, so it is packed. */
typedef struct __attribute__((packed)) short_number {
    uint64_t magnitude;
    int8_t exponent;
    uint8_t class; /* a number_class */
} short_number;

span cell_trim(span cell);
bool cell_is_null(const cell_style *style, span cell);
cell_kind cell_classify(const cell_style *style, span cell);

/* Reads up to 19 digits with an optional minus sign and decimal mark, and nothing else. `places`
 * is set to at least the number of digits before the mark. */
bool cell_read_plain(const cell_style *style, span cell, short_number *value, int *places);

/* Reads any number. If a short_number cannot hold it, `places` exceeds CELL_MOST_PLACES. */
bool cell_read(const cell_style *style, span cell, short_number *value, int *places);

/* Appends bytes that compare as the numbers do, none of them a prefix of another's. False if the
 * cell is not a number. */
bool cell_encode(const cell_style *style, span cell, buffer *key);

/* For a cell that is not a number, says why and what would work. The caller adds ", or ...". */
const char *cell_diagnose(const cell_style *style, span cell);

#endif
