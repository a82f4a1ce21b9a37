/* The parts of one line of text, and what to say about a line that is not a number. */
#include "client/cli/formats/text_line.h"

#include "proto/base/error.h"
#include "proto/base/size.h"

#include <ctype.h>
#include <inttypes.h>

#define BLANKS " \t\f\v"
#define SEPARATORS ",;|"
#define FULL_WIDTH "\xef\xbc" /* how the digits and signs of East Asian keyboards begin */

enum { QUOTED_BYTES = 48 }; /* how much of a bad line its message shows */

bool text_marks_missing_value(span value) {
    static const char *const marks[] = {
        "",     "-",    "--",    "?",      ".",      "NA",     "N/A",     "N.A.",
        "<NA>", "NaT",  "null",  "(null)", "None",   "nil",    "missing", "undefined",
        "\\N",  "#N/A", "#NUM!", "#REF!",  "#NAME?", "#NULL!", "#VALUE!", "#DIV/0!"};
    for (size_t i = 0; i < RK_COUNT(marks); i++)
        if (span_is(value, marks[i]))
            return true;
    return false;
}

static span trim(span value) {
    span_take_while(&value, BLANKS);
    return span_trim_end(value, BLANKS SEPARATORS);
}

/* Not every # begins a comment. Spreadsheets write a failed cell as # and a capitalized word in the
 * user's language (#N/A, #NV, #ЗНАЧ!), and one that is too narrow as ####. */
static bool is_comment(span text) {
    span rest = text;
    size_t hashes = span_take_while(&rest, "#").size;
    if (!hashes || !rest.size)
        return hashes == 1;
    return span_set_has(BLANKS, rest.at[0]) ||
           (islower((unsigned char)rest.at[0]) && !text_marks_missing_value(text));
}

/* A comment that follows a value needs a space before it, so that 1.#INF is not read as 1. */
static span strip_comment(span text) {
    for (size_t i = 1; i < text.size; i++)
        if (text.at[i] == '#' && span_set_has(BLANKS, text.at[i - 1]) &&
            is_comment((span){text.at + i, text.size - i}))
            return trim((span){text.at, i});
    return text;
}

static bool is_quoted(span value) {
    return value.size >= 2 && span_set_has("\"'", value.at[0]) &&
           memchr(value.at + 1, value.at[0], value.size - 1) == value.at + value.size - 1;
}

text_line text_line_split(span whole, uint64_t number) {
    text_line line = {.number = number};
    span_accept(&whole, TEXT_BYTE_ORDER_MARK); /* on any line, since files get concatenated */
    span indent = span_take_while(&whole, BLANKS);
    for (size_t i = 0; i < indent.size; i++)
        line.tabs += indent.at[i] == '\t';
    whole = trim(whole);
    bool is_excel_hint = number == 1 && span_is(whole, "sep="); /* such as "sep=;" */
    line.kind = !whole.size                          ? LINE_EMPTY
                : is_excel_hint || is_comment(whole) ? LINE_COMMENT
                                                     : LINE_VALUE;
    line.value = strip_comment(whole);
    line.is_quoted = is_quoted(line.value);
    if (line.is_quoted) {
        line.value = (span){line.value.at + 1, line.value.size - 2};
        span_take_while(&line.value, BLANKS);
        line.value = span_trim_end(line.value, BLANKS);
    }
    return line;
}

bool text_plausible(span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (iscntrl((unsigned char)bytes.at[i]) && !isspace((unsigned char)bytes.at[i]))
            return false;
    return true;
}

static bool has_columns(text_line line) {
    return !line.is_quoted && span_has_any(line.value, "\t" SEPARATORS);
}

bool text_line_is_name(text_line line) {
    span value = line.value;
    if (text_marks_missing_value(value) || !text_plausible(value) || has_columns(line) ||
        span_accept(&value, "#") || span_accept(&value, FULL_WIDTH))
        return false;
    return isalpha((unsigned char)value.at[0]) || !span_has_any(value, SPAN_DIGITS);
}

static bool is_ascii(span value) {
    for (size_t i = 0; i < value.size; i++)
        if (!isascii(value.at[i]))
            return false;
    return true;
}

const char *text_line_diagnose(text_line line) {
    span value = line.value;
    if (text_marks_missing_value(value))
        return "marks a missing value; write nan, or remove the line";
    if (has_columns(line) && span_has_any(value, ",") && span_has_any(value, SPAN_DIGITS))
        return "could be several columns, a decimal comma or grouped digits; give --by, --decimal "
               "comma or --decimal point, or write it like 1234.5";
    if (has_columns(line))
        return "has two or more columns; choose among them with --by, or give --format lines";
    if (span_has_any(value, "#"))
        return "is not a number; write nan or inf for a cell that failed, or put spaces around the "
               "# of a comment";
    if (text_line_is_name(line))
        return "is not a number; apart from one header, a line of words must begin with # and a "
               "space, unless you give --format lines";
    if (value.at[0] == '(' || value.at[value.size - 1] == '-')
        return "is not a number; write a negative one with its minus sign first, such as -1234.5";
    if (!is_ascii(value))
        return "has a special character, such as a typographic minus or a no-break space; write "
               "the number in ASCII";
    if (span_has_any(value, ","))
        return "has a decimal comma or grouped digits; write it like 1234.5";
    if (span_has_any(value, BLANKS))
        return "has several fields; write one number a line, without units or grouped digits, or "
               "save rows as .npy";
    return "is not a number; write it like 42, -1234.5, 1e-3, nan or inf";
}

rankd_status text_line_refuse(text_line line, const char *complaint, rankd_error *error) {
    if (!text_plausible(line.value))
        return rk_invalid(error,
                          "line %" PRIu64
                          " has control characters or bytes that are not text; save "
                          "plain text as UTF-8, or read binary keys with --format raw and --dtype",
                          line.number);
    return rk_invalid(error, "line %" PRIu64 ": \"%.*s%s\" %s", line.number,
                      (int)rk_min(line.value.size, QUOTED_BYTES), line.value.at,
                      line.value.size > QUOTED_BYTES ? "..." : "", complaint);
}
