/* One key as decimal text, exactly, in both directions. */
#ifndef RK_CLI_NUMBER_H
#define RK_CLI_NUMBER_H

#include "client/cli/formats/span.h"

#include <rankd_types.h>

enum { NUMBER_TEXT_BYTES = 48 };

typedef enum number_spelling {
    NUMBER_INTEGER, /* digits alone */
    NUMBER_REAL,    /* with a point or an exponent */
    NUMBER_SPECIAL, /* nan or inf */
} number_spelling;

typedef struct number {
    span text;
    number_spelling spelling;
    bool negative;
    bool whole; /* its value is an integer, as that of 1e3 and of 2.0 is */
    bool huge;  /* its integer part needs more than 64 bits, so `magnitude` is meaningless */
    uint64_t magnitude;
} number;

/* False unless all of `text` is one decimal number, nan, inf or infinity, with or without a sign.
 */
bool number_scan(span text, number *n);

/* Writes the number as one key. A float is rounded to nearest, once. False if the type has no such
 * value: a fraction for an integer type, or anything past the type's range. */
bool number_store(const number *n, rankd_dtype dtype, void *key);

/* Writes the fewest digits that read back as the same key, and returns their length. A float always
 * has a point or an exponent. A NaN keeps only its sign. */
size_t number_format(rankd_dtype dtype, const void *key, char text[NUMBER_TEXT_BYTES]);

#endif
