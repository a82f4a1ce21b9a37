/* The parts of one line of text, and what to say about a line that is not a number. */
#ifndef RK_CLI_TEXT_LINE_H
#define RK_CLI_TEXT_LINE_H

#include "client/cli/formats/span.h"

#include <rankd_types.h>

#define TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef enum line_kind { LINE_VALUE, LINE_EMPTY, LINE_COMMENT } line_kind;

typedef struct text_line {
    uint64_t number; /* from 1 */
    line_kind kind;
    span value;  /* without its comment, quotes, spaces and trailing separators */
    size_t tabs; /* before the value, so its column in a tab-separated file */
    bool is_quoted;
} text_line;

/* `whole` is a line without its line ending. */
text_line text_line_split(span whole, uint64_t number);

/* Whether it is a word such as NA or null. */
bool text_marks_missing_value(span value);

/* Whether there is no byte that only binary data has. */
bool text_plausible(span bytes);

/* Whether the line reads as the name of one column, and not as a missing value, several names, or a
 * number in a form that rankctl does not read, such as "$5". */
bool text_line_is_name(text_line line);

/* Says why a line is not a number, and what would work. */
const char *text_line_diagnose(text_line line);

/* Fails with the line's number, its value and `complaint`. */
rankd_status text_line_refuse(text_line line, const char *complaint, rankd_error *error);

#endif
