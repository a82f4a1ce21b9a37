/* An input's keys, whatever its format. */
#include "client/cli/input.h"

#include "client/cli/display.h"
#include "client/cli/formats/number.h"
#include "client/cli/formats/record.h"
#include "client/cli/progress.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>

enum { KEYS_PER_READ = 1 << 20 }; /* between updates of the progress bar */

/* Converts lines until `room` is full. If `room` is NULL, scans all of them instead. */
static rankd_status read_lines(input *in, piece *room, rankd_error *error) {
    source *from = &in->bytes;
    while ((!room || room->count) && (from->ahead.size || !from->ended)) {
        if (source_fill(from, error))
            return RANKD_INVALID_ARGUMENT;
        span lines = from->ahead;
        if ((!from->ended && text_whole_lines(&in->text, &lines, error)) ||
            (room ? text_parse(&in->text, &lines, room, error)
                  : text_scan(&in->text, &lines, error)))
            return RANKD_INVALID_ARGUMENT;
        span consumed = span_take(&from->ahead, (size_t)(lines.at - from->ahead.at));
        progress_add(room ? 0 : consumed.size);
    }
    return RANKD_OK;
}

/* Tells the user about every line that was neither a number nor a comment. */
static void report_skipped_lines(const input *in) {
    const text_reader *text = &in->text;
    progress_erase();
    if (text->header_line)
        display_message("%s: skipped line %" PRIu64 " as a header: \"%s\"", in->name,
                        text->header_line, text->header_text);
    if (text->empty_lines)
        display_message("%s: skipped %" PRIu64 " empty line%s line %" PRIu64
                        "; indices count only the numbers",
                        in->name, text->empty_lines,
                        text->empty_lines > 1 ? "s, the first at" : ", at", text->first_empty_line);
    if (text->begins_with_zero && text->header == HEADER_IF_NAME && format_is_table(in->name))
        display_message("%s: read the 0 on line 1 as a number; give --header if it is the header "
                        "that pandas writes, or --no-header if it is not",
                        in->name);
}

static rankd_status conclude_text(input *in, rankd_error *error) {
    array *shape = &in->layout.shape;
    if (text_conclude(&in->text, shape->dtype, shape, error))
        return RANKD_INVALID_ARGUMENT;
    report_skipped_lines(in);
    return RANKD_OK;
}

/* Call it when the last key has been read. */
static rankd_status conclude_ties(input *in, rankd_error *error) {
    rankd_status status = in->ties ? tie_finder_conclude(in->ties, error) : RANKD_OK;
    tie_finder_destroy(in->ties);
    in->ties = NULL;
    in->text.observer = NULL;
    return status;
}

static rankd_status measure_text(input *in, rankd_error *error) {
    progress_begin("counting", in->bytes.size_bytes, 1);
    rankd_status status = read_lines(in, NULL, error);
    progress_end();
    if (!status)
        status = conclude_text(in, error);
    in->may_tie = !status && !number_type_keeps_apart(in->layout.shape.dtype, in->text.most_digits,
                                                      in->text.least_exponent);
    in->text = (text_reader){.header = in->text.header};
    source_seek(&in->bytes, 0);
    return status;
}

static rankd_status measure_npy(input *in, const char *temp_dir, rankd_error *error) {
    source *from = &in->bytes;
    rankd_dtype dtype = in->layout.shape.dtype;
    if (from->is_stream) {
        if (npy_parse(from->ahead, NPY_UNSIZED, dtype, &in->layout, error))
            return RANKD_INVALID_ARGUMENT;
        if (!in->layout.fortran_order && in->layout.data_offset <= from->ahead.size) {
            span_take(&from->ahead, in->layout.data_offset);
            return RANKD_OK;
        }
        npy_header_fini(&in->layout);
        if (source_spool(from, temp_dir, error))
            return RANKD_INVALID_ARGUMENT;
    }
    if (npy_parse(from->ahead, from->size_bytes, dtype, &in->layout, error))
        return RANKD_INVALID_ARGUMENT;
    source_seek(from, in->layout.data_offset);
    return RANKD_OK;
}

static rankd_status measure(input *in, const char *temp_dir, bool lazily, rankd_error *error) {
    source *from = &in->bytes;
    array *shape = &in->layout.shape;
    if (in->format == FORMAT_NPY)
        return measure_npy(in, temp_dir, error);
    if (in->format == FORMAT_RAW && !shape->dtype)
        return format_raw_shape(0, RANKD_DTYPE_UNSET, shape, error);
    in->length_unknown = lazily && shape->dtype && from->is_stream;
    if (in->length_unknown) {
        *shape = array_vector(shape->dtype, INT64_MAX);
        in->may_tie =
            in->format == FORMAT_TEXT && !number_type_keeps_apart(shape->dtype, SIZE_MAX, 0);
        return RANKD_OK;
    }
    if (from->is_stream && source_spool(from, temp_dir, error))
        return RANKD_INVALID_ARGUMENT;
    if (in->format == FORMAT_RAW)
        return format_raw_shape(from->size_bytes, shape->dtype, shape, error);
    return measure_text(in, error);
}

/* Reads keys in the order of the file, and advances `room`. It is left with space only if the input
 * ends. */
static rankd_status read_stored(input *in, piece *room, rankd_error *error) {
    if (in->format == FORMAT_TEXT)
        return read_lines(in, room, error);
    uint64_t size_bytes = piece_bytes(*room), key_bytes = array_item_bytes(room->shape);
    if (source_read(&in->bytes, room->data, &size_bytes, error))
        return RANKD_INVALID_ARGUMENT;
    if (size_bytes % key_bytes && in->format == FORMAT_RAW)
        return format_raw_shape(room->first * key_bytes + size_bytes, room->shape->dtype,
                                &(array){0}, error);
    piece filled = piece_take(room, size_bytes / key_bytes);
    if (in->layout.big_endian)
        npy_swap_bytes(filled);
    return RANKD_OK;
}

static rankd_status end_at(input *in, uint64_t count, rankd_error *error) {
    array *shape = &in->layout.shape;
    if (!in->length_unknown)
        return rk_invalid(error,
                          "it ends after %" PRIu64 " of its %" PRIu64
                          " keys, so it is truncated, or has changed while it was read",
                          count, array_count(shape));
    in->length_unknown = false;
    shape->dims[0] = count;
    return in->format == FORMAT_TEXT ? conclude_text(in, error) : RANKD_OK;
}

static rankd_status check_end(input *in, rankd_error *error) {
    uint64_t key, size_bytes = 1;
    piece room = {&in->layout.shape, 0, 1, &key};
    bool is_text = in->format == FORMAT_TEXT;
    if (is_text ? read_lines(in, &room, error) : source_read(&in->bytes, &key, &size_bytes, error))
        return RANKD_INVALID_ARGUMENT;
    if (is_text ? !room.count : size_bytes)
        return rk_invalid(error,
                          "it goes on after its %" PRIu64
                          " keys, so it holds several arrays, or has changed while it was read",
                          in->position);
    return RANKD_OK;
}

static rankd_status read_in_order(input *in, piece keys, rankd_error *error) {
    while (keys.count) {
        piece room = piece_take(&keys, KEYS_PER_READ);
        if (read_stored(in, &room, error))
            return RANKD_INVALID_ARGUMENT;
        progress_add(room.first - in->position);
        in->position = room.first;
        if (room.count)
            return end_at(in, in->position, error) ? RANKD_INVALID_ARGUMENT
                                                   : conclude_ties(in, error);
    }
    if (in->position < array_count(keys.shape))
        return RANKD_OK;
    return check_end(in, error) ? RANKD_INVALID_ARGUMENT : conclude_ties(in, error);
}

/* Reads elements [begin, end) of a file in Fortran order, and copies those that belong in `keys`.
 */
static rankd_status read_fortran_range(input *in, piece keys, uint64_t begin, uint64_t end,
                                       rankd_error *error) {
    char chunk[RANKD_MAX_ITEM_BYTES];
    uint64_t key_bytes = array_item_bytes(keys.shape), step = sizeof chunk / key_bytes;
    source_seek(&in->bytes, in->layout.data_offset + begin * key_bytes);
    for (uint64_t at = begin; at < end; at += step) {
        piece stored = {keys.shape, at, rk_min(end - at, step), chunk}, room = stored;
        if (read_stored(in, &room, error) || (room.count && end_at(in, room.first, error)))
            return RANKD_INVALID_ARGUMENT;
        npy_from_fortran(keys, stored);
    }
    return RANKD_OK;
}

/* Fortran order stores one column after another. With two axes, the wanted rows are a contiguous
 * part of each column, so we seek to it unless that would skip too little to be worth a call. */
static rankd_status read_fortran_order(input *in, piece keys, rankd_error *error) {
    enum { SHORT_COLUMN = 256 };
    uint64_t rows = array_rows(keys.shape), length = array_length(keys.shape);
    uint64_t last = keys.first + keys.count - 1, top = keys.first / length, bottom = last / length;
    uint64_t left = top == bottom ? keys.first % length : 0;
    uint64_t right = top == bottom ? last % length : length - 1;
    rankd_status status = RANKD_OK;
    if (keys.shape->axes > 2 || rows - (bottom - top) < SHORT_COLUMN)
        status = read_fortran_range(in, keys, left * rows, (right + 1) * rows, error);
    else
        for (uint64_t column = left; column <= right && !status; column++)
            status = read_fortran_range(in, keys, column * rows + top, column * rows + bottom + 1,
                                        error);
    in->position += keys.count;
    progress_add(keys.count);
    return status;
}

/* A long name loses its start, so that the cause fits. */
rankd_status input_name_error(const input *in, rankd_status status, const rankd_error *cause,
                              rankd_error *error) {
    enum { LEAST_NAME_BYTES = 32 };
    if (!status)
        return RANKD_OK;
    size_t room = sizeof error->message - rk_min(strlen(cause->message) + sizeof "...: ",
                                                 sizeof error->message - LEAST_NAME_BYTES);
    size_t cut = strlen(in->name) - rk_min(strlen(in->name), room);
    return rk_fail(error, status, "%s%s: %s", cut ? "..." : "", in->name + cut, cause->message);
}

rankd_status input_open(input *in, const char *path, file_format format, rankd_dtype dtype,
                        text_header header, rankd_error *error) {
    *in = (input){.name = strcmp(path, "-") == 0 ? "stdin" : path,
                  .format = format,
                  .layout.shape.dtype = dtype,
                  .text.header = header};
    rankd_error cause;
    rankd_status status = source_open(&in->bytes, path, &cause);
    if (!status && !format)
        status = format_detect(path, in->bytes.ahead, &in->format, &cause);
    return input_name_error(in, status, &cause, error);
}

rankd_status input_measure(input *in, const char *temp_dir, rankd_error *error) {
    rankd_error cause;
    return input_name_error(in, measure(in, temp_dir, false, &cause), &cause, error);
}

rankd_status input_measure_lazily(input *in, const char *temp_dir, rankd_error *error) {
    rankd_error cause;
    return input_name_error(in, measure(in, temp_dir, true, &cause), &cause, error);
}

rankd_status input_forbid_ties(input *in, tie_rules rules, rankd_error *error) {
    if (!in->may_tie)
        return RANKD_OK;
    in->ties = tie_finder_create(in->layout.shape.dtype, array_count(&in->layout.shape), rules);
    if (!in->ties)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory to compare the numbers of %s",
                       in->name);
    in->text.observer = tie_finder_add;
    in->text.observer_context = in->ties;
    return RANKD_OK;
}

rankd_status input_read(input *in, void *keys, uint64_t count, rankd_error *error) {
    piece next = {&in->layout.shape, in->position, count, keys};
    bool transposes = in->layout.fortran_order && count;
    rankd_error cause;
    return input_name_error(in, (transposes ? read_fortran_order : read_in_order)(in, next, &cause),
                            &cause, error);
}

void input_close(input *in) {
    tie_finder_destroy(in->ties);
    npy_header_fini(&in->layout);
    source_close(&in->bytes);
}
