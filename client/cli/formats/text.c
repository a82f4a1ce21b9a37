/* Text with one number a line, as editors, spreadsheets and scripts save it. */
#include "client/cli/formats/text.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/record_text.h"
#include "client/cli/formats/text_line.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>

rankd_status text_whole_lines(const text_reader *r, span *text, rankd_error *error) {
    span lines = *text;
    lines.size -= lines.size && lines.at[lines.size - 1] == '\r'; /* an LF may follow */
    while (lines.size && !span_set_has("\r\n", lines.at[lines.size - 1]))
        lines.size--;
    if (!lines.size)
        return text_line_refuse((text_line){.number = r->lines + 1, .value = *text},
                                "is too long; write one number a line", error);
    *text = lines;
    return RANKD_OK;
}

/* Removes a line and its ending, and returns the line. */
static span take_line(span *lines) {
    size_t size = 0;
    while (size < lines->size && lines->at[size] != '\n' && lines->at[size] != '\r')
        size++;
    span line = span_take(lines, size);
    span_accept(lines, "\r");
    span_accept(lines, "\n");
    return line;
}

static bool is_header(const text_reader *r, text_line line, bool is_number) {
    if (r->count || r->header_line || r->header == HEADER_ABSENT)
        return false;
    return r->header == HEADER_PRESENT || (!is_number && text_line_is_name(line));
}

static void skip_header(text_reader *r, text_line line) {
    r->header_line = line.number;
    snprintf(r->header_text, sizeof r->header_text, "%.*s", (int)line.value.size, line.value.at);
    if (r->header == HEADER_IF_NAME)
        text_line_refuse(line, "is not a number, and none follows; write one number a line",
                         &r->if_no_number);
}

static rankd_status refuse_words(const text_reader *r, text_line line, rankd_error *error) {
    const char *cause = text_line_diagnose(line);
    char complaint[sizeof error->message];
    if (r->count)
        return text_line_refuse(line, cause, error);
    if (r->header_line)
        snprintf(complaint, sizeof complaint,
                 "%s (line %" PRIu64 " was taken as the header; remove any title or row of units)",
                 cause, r->header_line);
    else if (text_line_is_name(line))
        snprintf(complaint, sizeof complaint,
                 "is not a number; if it is a header, leave out --no-header");
    else
        snprintf(complaint, sizeof complaint,
                 "%s (if the line is the header of one column, give --header)", cause);
    return text_line_refuse(line, complaint, error);
}

/* Empty cells must not make two tab-separated columns pass for one. */
static rankd_status count_number(text_reader *r, text_line line, rankd_error *error) {
    if (!r->count++) {
        r->first_line = line.number;
        r->tabs = line.tabs;
        r->begins_with_zero = line.number == 1 && span_is(line.value, "0");
    }
    if (line.tabs == r->tabs)
        return RANKD_OK;
    char complaint[sizeof error->message];
    snprintf(complaint, sizeof complaint,
             "is in column %zu, but the number on line %" PRIu64
             " is in column %zu, so the file has "
             "two or more columns; choose among them with --by, or remove the tabs",
             line.tabs + 1, r->first_line, r->tabs + 1);
    return text_line_refuse(line, complaint, error);
}

/* Sets `line->number` to 0 if `lines` holds no more numbers. */
static rankd_status next_number(text_reader *r, span *lines, number *n, text_line *line,
                                rankd_error *error) {
    while (lines->size) {
        *line = (text_line){.number = ++r->lines, .value = take_line(lines)};
        bool is_number = number_scan(line->value, n); /* most lines hold nothing else */
        if (!is_number) {
            *line = text_line_split(line->value, line->number);
            if (line->kind == LINE_EMPTY && !r->empty_lines++)
                r->first_empty_line = line->number;
            if (line->kind != LINE_VALUE)
                continue;
            is_number = number_scan(line->value, n);
        }
        if (!is_header(r, *line, is_number))
            return is_number ? count_number(r, *line, error) : refuse_words(r, *line, error);
        skip_header(r, *line);
    }
    line->number = 0;
    return RANKD_OK;
}

static bool exact_in_f64(uint64_t magnitude) {
    return !magnitude || (magnitude >> __builtin_ctzll(magnitude)) >> 53 == 0;
}

/* Notes what the number demands of the type. */
static void survey(text_reader *r, const number *n, text_line where) {
    bool integer = n->spelling == NUMBER_INTEGER;
    uint64_t key;
    r->not_i64 |= !integer || !number_store(n, RANKD_I64, &key);
    r->not_u64 |= !integer || !number_store(n, RANKD_U64, &key);
    r->most_digits = rk_max(r->most_digits, n->digits);
    if (n->exponent < r->least_exponent)
        r->least_exponent = n->exponent;
    if (integer && !r->if_f64.status && (n->huge || !exact_in_f64(n->magnitude)))
        text_line_refuse(
            where,
            "would be rounded, since no 64-bit integer type holds all of the numbers; give "
            "--dtype f64 to allow that",
            &r->if_f64);
}

rankd_status text_scan(text_reader *r, span *lines, rankd_error *error) {
    for (;;) {
        number n;
        text_line where;
        rankd_status status = next_number(r, lines, &n, &where, error);
        if (status || !where.number)
            return status;
        survey(r, &n, where);
    }
}

rankd_status text_parse(text_reader *r, span *lines, piece *room, rankd_error *error) {
    rankd_dtype dtype = room->shape->dtype;
    size_t key_bytes = rankd_dtype_bytes(dtype);
    while (room->count) {
        number n;
        text_line where;
        rankd_status status = next_number(r, lines, &n, &where, error);
        if (status || !where.number)
            return status;
        text_key key = {.line = where.number};
        if (!number_store(&n, dtype, &key.bits)) {
            char complaint[96];
            snprintf(complaint, sizeof complaint, "does not fit in %s; %s", rankd_dtype_name(dtype),
                     dtype == RANKD_F64 ? "write inf, or scale the numbers"
                                        : "give a --dtype that holds it, or none");
            return text_line_refuse(where, complaint, error);
        }
        memcpy(piece_take(room, 1).data, &key.bits, key_bytes);
        if (r->observer) {
            key.digest = number_digest(&n);
            if (r->observer(r->observer_context, &key, error))
                return RANKD_INVALID_ARGUMENT;
        }
    }
    return RANKD_OK;
}

rankd_status text_conclude(const text_reader *r, rankd_dtype dtype, array *shape,
                           rankd_error *error) {
    if (r->if_no_number.status && !r->count)
        return rk_invalid(error, "%s", r->if_no_number.message);
    if (!dtype) {
        dtype = !r->not_i64 ? RANKD_I64 : !r->not_u64 ? RANKD_U64 : RANKD_F64;
        if (dtype == RANKD_F64 && r->if_f64.status)
            return rk_invalid(error, "%s", r->if_f64.message);
    }
    *shape = array_vector(dtype, r->count);
    return RANKD_OK;
}

static void write_records(FILE *file, piece next, char separator) {
    record_sink sink = record_sink_of(file, separator);
    if (!next.first)
        record_write_names(sink, next.shape->record);
    while (next.count && !ferror(file))
        record_write(sink, next.shape->record, piece_take(&next, 1).data);
}

void text_write(FILE *file, piece next, char separator) {
    if (next.shape->record) {
        write_records(file, next, separator);
        return;
    }
    uint64_t per_line = next.shape->axes > 1 ? array_length(next.shape) : 1;
    for (uint64_t i = next.first; i < next.first + next.count && !ferror(file); i++) {
        char text[NUMBER_TEXT_BYTES];
        fwrite(text, 1, number_format(next.shape->dtype, piece_at(next, i), text), file);
        putc((i + 1) % per_line ? separator : '\n', file);
    }
}
