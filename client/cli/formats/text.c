/* Text with one number a line, as editors, spreadsheets and scripts save it. */
#include "client/cli/formats/text.h"

#include "client/cli/formats/number.h"
#include "proto/error.h"
#include "proto/size.h"

#include <ctype.h>
#include <inttypes.h>

#define BLANKS " \t\f\v"
#define SEPARATORS ",;|"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define FULL_WIDTH "\xef\xbc" /* how the digits and signs of East Asian keyboards begin */

enum { QUOTED_BYTES = 48 }; /* of a bad line, in its message */

typedef struct line {
    uint64_t number; /* from 1; 0 means no line */
    span value;      /* without comment, quotes, blanks and trailing separators */
} line;

typedef struct reader {
    span rest;
    line line;
    line header;
    uint64_t count; /* of numbers so far */
} reader;

static bool is_binary(char byte) {
    return iscntrl((unsigned char)byte) && !isspace((unsigned char)byte);
}

bool text_plausible(span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (is_binary(bytes.at[i]))
            return false;
    return true;
}

static rankd_status refuse(line bad, const char *complaint, rankd_error *error) {
    if (!text_plausible(bad.value))
        return rk_invalid(error,
                          "line %" PRIu64 " has bytes that are not text; save text as UTF-8, or "
                          "read binary keys with --format raw and --dtype",
                          bad.number);
    return rk_invalid(error, "line %" PRIu64 ": \"%.*s%s\" %s", bad.number,
                      (int)rk_min(bad.value.size, QUOTED_BYTES), bad.value.at,
                      bad.value.size > QUOTED_BYTES ? "..." : "", complaint);
}

/* Skipping one of these, as a header or a comment, would shift the index of every later key. */
static bool marks_missing_value(span value) {
    static const char *const marks[] = {
        "",      "-",      "?",      ".",       "NA",      "N/A",     "<NA>",
        "null",  "None",   "nil",    "missing", "\\N",     "#N/A",    "#NUM!",
        "#REF!", "#NAME?", "#NULL!", "#VALUE!", "#DIV/0!", "#SPILL!", "#CALC!"};
    for (size_t i = 0; i < RK_COUNT(marks); i++)
        if (span_is(value, marks[i]))
            return true;
    return false;
}

static span trim(span value) {
    span_take_while(&value, BLANKS);
    return span_trim_end(value, BLANKS SEPARATORS);
}

static span unquote(span value) {
    if (value.size < 2 || !span_set_has("\"'", value.at[0]))
        return value;
    span inside = {value.at + 1, value.size - 2};
    return memchr(inside.at, value.at[0], inside.size + 1) == inside.at + inside.size ? trim(inside)
                                                                                      : value;
}

/* Moves to the next line that is neither blank nor a comment. */
static bool next_line(reader *r) {
    while (r->rest.size) {
        span whole = span_take_until(&r->rest, "\r\n");
        span_accept(&r->rest, "\r");
        span_accept(&r->rest, "\n");
        r->line.number++;
        span_accept(&whole, BYTE_ORDER_MARK); /* on any line, since files get concatenated */
        whole = trim(whole);
        span rest = whole, value = trim(span_take_until(&rest, "#"));
        if (r->line.number == 1 && span_is(value, "sep=")) /* a hint for Excel, such as "sep=;" */
            continue;
        if (rest.size && marks_missing_value(whole))
            value = whole;
        if (value.size) {
            r->line.value = unquote(value);
            return true;
        }
    }
    return false;
}

static bool is_ascii(span value) {
    for (size_t i = 0; i < value.size; i++)
        if (!isascii(value.at[i]))
            return false;
    return true;
}

/* A name, rather than a number in a form that is not read, such as "$5". */
static bool could_be_header(span value) {
    if (marks_missing_value(value) || !text_plausible(value) || span_accept(&value, FULL_WIDTH))
        return false;
    return isalpha((unsigned char)value.at[0]) || !span_has_any(value, SPAN_DIGITS);
}

static const char *diagnose(span value) {
    if (marks_missing_value(value))
        return "marks a missing value; write nan, or remove the line";
    if (could_be_header(value))
        return "is not a number; apart from one header, a line of words must begin with #";
    if (!is_ascii(value))
        return "has a special character, such as a typographic minus or a no-break space; write "
               "the number in ASCII";
    if (span_has_any(value, ","))
        return "could be several columns, a decimal comma or grouped digits; write one number a "
               "line, such as 1234.5";
    if (span_has_any(value, BLANKS SEPARATORS))
        return "has several fields; write one number a line, without units or grouped digits, or "
               "save rows as .npy";
    return "is not a number; write it like 42, -1234.5, 1e-3, nan or inf";
}

/* Sets `found` to false at the end of the text. */
static rankd_status next_number(reader *r, number *n, bool *found, rankd_error *error) {
    while ((*found = next_line(r))) {
        if (number_scan(r->line.value, n)) {
            r->count++;
            return RANKD_OK;
        }
        if (r->count || r->header.number || !could_be_header(r->line.value))
            return refuse(r->line, diagnose(r->line.value), error);
        r->header = r->line;
    }
    return RANKD_OK;
}

/* What the numbers so far allow the keys' type to be. */
typedef struct evidence {
    bool not_i64, not_u64;
    line rounded_by_f64; /* the first integer that it would change */
} evidence;

static bool exact_in_f64(uint64_t magnitude) {
    return !magnitude || (magnitude >> __builtin_ctzll(magnitude)) >> 53 == 0;
}

static void weigh(evidence *seen, const number *n, line where) {
    bool integer = n->spelling == NUMBER_INTEGER;
    uint64_t key;
    seen->not_i64 |= !integer || !number_store(n, RANKD_I64, &key);
    seen->not_u64 |= !integer || !number_store(n, RANKD_U64, &key);
    if (integer && !seen->rounded_by_f64.number && (n->huge || !exact_in_f64(n->magnitude)))
        seen->rounded_by_f64 = where;
}

rankd_status text_scan(span text, rankd_dtype dtype, text_summary *summary, rankd_error *error) {
    reader r = {.rest = text};
    evidence seen = {0};
    for (bool found = true; found;) {
        number n;
        if (next_number(&r, &n, &found, error))
            return RANKD_INVALID_ARGUMENT;
        if (found)
            weigh(&seen, &n, r.line);
    }
    if (r.header.number && !r.count)
        return refuse(r.header, "is not a number, and none follows; write one number a line",
                      error);
    if (!dtype) {
        dtype = !seen.not_i64 ? RANKD_I64 : !seen.not_u64 ? RANKD_U64 : RANKD_F64;
        if (dtype == RANKD_F64 && seen.rounded_by_f64.number)
            return refuse(seen.rounded_by_f64,
                          "would be rounded, since no 64-bit integer type holds all of the "
                          "numbers; give --dtype f64 to allow that",
                          error);
    }
    *summary = (text_summary){{.dtype = dtype, .axes = 1, .dims = {r.count}}, r.header.number};
    return RANKD_OK;
}

rankd_status text_parse(span text, const array *keys, rankd_error *error) {
    reader r = {.rest = text};
    for (;;) {
        number n;
        bool found;
        rankd_status status = next_number(&r, &n, &found, error);
        if (status || !found)
            return status;
        if (!number_store(&n, keys->dtype, array_at(keys, r.count - 1))) {
            char complaint[96];
            snprintf(complaint, sizeof complaint, "does not fit in %s; %s",
                     rankd_dtype_name(keys->dtype),
                     keys->dtype == RANKD_F64 ? "write inf, or scale the numbers"
                                              : "give a --dtype that holds it, or none");
            return refuse(r.line, complaint, error);
        }
    }
}

void text_write(FILE *file, const array *a, char separator) {
    uint64_t count = array_count(a), per_line = a->axes > 1 ? array_length(a) : 1;
    for (uint64_t i = 0; i < count && !ferror(file); i++) {
        char text[NUMBER_TEXT_BYTES];
        fwrite(text, 1, number_format(a->dtype, array_at(a, i), text), file);
        putc((i + 1) % per_line ? separator : '\n', file);
    }
}
