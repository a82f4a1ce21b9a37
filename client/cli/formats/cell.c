/* What one cell of a table holds. */
#include "client/cli/formats/cell.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/text_line.h"
#include "proto/base/size.h"

#include <stdlib.h>

enum { SHORT_DIGITS = 19, LONGEST_NUMBER_BYTES = 1100, EXPONENT_BIAS = 1 << 15 };

#define SPACES " ", "\xc2\xa0", "\xe2\x80\xaf"

span cell_trim(span cell) {
    span_take_while(&cell, " \t");
    return span_trim_end(cell, " \t");
}

bool cell_is_null(const cell_style *style, span cell) {
    if (!cell.size || !style->nulls)
        return !cell.size;
    span words = span_of(style->nulls);
    do {
        if (span_equals(cell_trim(span_take_until(&words, ",")), cell))
            return true;
    } while (span_accept(&words, ","));
    return false;
}

static bool accept_any(span *text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (span_accept(text, words[i]))
            return true;
    return false;
}

/* Copies a number with a point for its decimal mark, and without the marks between its thousands.
 */
static bool respell(decimal_mark decimal, span *cell, char text[LONGEST_NUMBER_BYTES]) {
    const char *const marks[] = {decimal == DECIMAL_COMMA ? "." : ",", "'", "’", SPACES};
    if (cell->size > LONGEST_NUMBER_BYTES)
        return false;
    span rest = *cell;
    span_take_while(&rest, "+-");
    span first = span_take_digits(&rest);
    char *end = mempcpy(text, cell->at, cell->size - rest.size);
    while (accept_any(&rest, marks, RK_COUNT(marks))) {
        span group = span_take_digits(&rest);
        if (group.size != 3 || !first.size || first.size > 3 || first.at[0] == '0')
            return false;
        end = mempcpy(end, group.at, group.size);
    }
    if (decimal == DECIMAL_COMMA && span_accept(&rest, ","))
        *end++ = '.';
    end = mempcpy(end, rest.at, rest.size);
    *cell = (span){text, (size_t)(end - text)};
    return true;
}

/* `n` may point into `text`. */
static bool scan(decimal_mark decimal, span cell, char text[LONGEST_NUMBER_BYTES], number *n) {
    return (!decimal || respell(decimal, &cell, text)) && number_scan(cell, n) &&
           labs(n->exponent) < EXPONENT_BIAS;
}

static bool is_number(decimal_mark decimal, span cell) {
    char text[LONGEST_NUMBER_BYTES];
    number n;
    return scan(decimal, cell, text, &n) && n.spelling != NUMBER_SPECIAL;
}

/* Whether it is a number in either convention, among signs, brackets and currency symbols. */
static bool is_formatted(span cell) {
    static const char *const signs[] = {"$", "€", "£", "¥", "₹", "%", "(",
                                        ")", "-", "+", "−", "–", "'", SPACES};
    while (accept_any(&cell, signs, RK_COUNT(signs)))
        continue;
    size_t size = cell.size;
    while (size && !span_set_has(SPAN_DIGITS, cell.at[size - 1]))
        size--;
    span digits = span_take(&cell, size);
    while (accept_any(&cell, signs, RK_COUNT(signs)))
        continue;
    return !cell.size && (is_number(DECIMAL_POINT, digits) || is_number(DECIMAL_COMMA, digits));
}

static bool is_date(span cell) {
    size_t first = span_take_digits(&cell).size;
    span mark = span_take_while(&cell, "/.-");
    size_t second = span_take_digits(&cell).size;
    if (!first || first > 2 || mark.size != 1 || !second || second > 2 ||
        !span_equals(span_take_while(&cell, "/.-"), mark))
        return false;
    size_t year = span_take_digits(&cell).size;
    return (year == 4 || (year == 2 && mark.at[0] == '/')) && (!cell.size || cell.at[0] == ' ');
}

cell_kind cell_classify(const cell_style *style, span cell) {
    char text[LONGEST_NUMBER_BYTES];
    number n;
    cell = cell_trim(cell);
    if (cell_is_null(style, cell))
        return CELL_EMPTY;
    if (scan(style->decimal, cell, text, &n))
        return n.spelling == NUMBER_SPECIAL ? CELL_SPECIAL : CELL_NUMBER;
    return text_marks_missing_value(cell) ? CELL_MISSING
           : is_formatted(cell)           ? CELL_FORMATTED
           : is_date(cell)                ? CELL_DATE
                                          : CELL_WORDS;
}

static const char *append_digits(const char *at, const char *end, uint64_t *magnitude) {
    for (; at < end && (unsigned char)(*at - '0') < 10; at++)
        *magnitude = *magnitude * 10 + (uint64_t)(*at - '0');
    return at;
}

bool cell_read_plain(const cell_style *style, span cell, short_number *value, int *places) {
    bool is_negative = cell.size && cell.at[0] == '-';
    const char *first = cell.at + is_negative, *end = cell.at + cell.size;
    uint64_t magnitude = 0;
    const char *mark = append_digits(first, end, &magnitude), *fraction = mark;
    if (mark < end && *mark == (style->decimal == DECIMAL_COMMA ? ',' : '.'))
        fraction++;
    ptrdiff_t digits = (mark - first) + (end - fraction);
    if (append_digits(fraction, end, &magnitude) < end || !digits || digits > SHORT_DIGITS)
        return false;
    *value = (short_number){magnitude, (int8_t)(fraction - end),
                            is_negative ? CLASS_NEGATIVE : CLASS_POSITIVE};
    *places = (int)(mark - first);
    return true;
}

static number_class class_of(const number *n) {
    if (n->spelling != NUMBER_SPECIAL)
        return !n->digits ? CLASS_ZERO : n->negative ? CLASS_NEGATIVE : CLASS_POSITIVE;
    if (span_has_any(n->text, "aA"))
        return CLASS_NAN;
    return n->negative ? CLASS_MINUS_INFINITY : CLASS_INFINITY;
}

/* Takes a significant digit. After the last, it gives zeros. */
static int take_digit(span *digits) {
    span_accept(digits, ".");
    return digits->size ? span_take(digits, 1).at[0] - '0' : 0;
}

bool cell_read(const cell_style *style, span cell, short_number *value, int *places) {
    char text[LONGEST_NUMBER_BYTES];
    number n;
    if (!scan(style->decimal, cell, text, &n))
        return false;
    *value = (short_number){.class = (uint8_t)class_of(&n)};
    long exponent = n.exponent + 1 - (long)n.digits;
    if (n.digits > SHORT_DIGITS || labs(exponent) > CELL_MOST_PLACES) {
        *places = CELL_MOST_PLACES + 1;
        return true;
    }
    *places = (int)n.exponent + 1;
    value->exponent = (int8_t)exponent;
    while (n.significant.size)
        value->magnitude = value->magnitude * 10 + (uint64_t)take_digit(&n.significant);
    return true;
}

/* The class, the exponent, the digits in pairs from 1 to 100, and a 0. */
bool cell_encode(const cell_style *style, span cell, buffer *key) {
    char text[LONGEST_NUMBER_BYTES];
    number n;
    if (!scan(style->decimal, cell, text, &n))
        return false;
    buffer_append_byte(key, class_of(&n));
    if (!n.digits)
        return true;
    size_t first = key->size;
    int exponent = (int)n.exponent + EXPONENT_BIAS;
    buffer_append_byte(key, exponent >> 8);
    buffer_append_byte(key, exponent);
    while (n.significant.size) {
        int tens = take_digit(&n.significant);
        buffer_append_byte(key, 1 + 10 * tens + take_digit(&n.significant));
    }
    buffer_append_byte(key, 0);
    if (n.negative)
        buffer_invert(key, first);
    return true;
}

const char *cell_diagnose(const cell_style *style, span cell) {
    bool with_comma = is_number(DECIMAL_COMMA, cell), with_point = is_number(DECIMAL_POINT, cell);
    if (style->decimal && (with_comma || with_point))
        return "does not have the decimal mark that --decimal names; correct that";
    if (with_comma && with_point)
        return "has a decimal comma or grouped digits; give --decimal comma or --decimal point";
    if (with_comma)
        return "has a decimal comma; give --decimal comma";
    if (with_point)
        return "has grouped digits; give --decimal point";
    if (is_formatted(cell))
        return "has a unit or an unusual sign; write it like -1234.5";
    return "is not a number; list it in --null if it marks a missing value";
}
