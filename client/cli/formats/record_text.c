/* Records as lines of text. */
#include "client/cli/formats/record_text.h"

#include "client/cli/formats/number.h"

#include <inttypes.h>

typedef struct line {
    FILE *file;
    char separator;
    bool has_begun;
    const char *record; /* or NULL, for the names */
} line;

/* One element of a field, within those of its parents. */
typedef struct column {
    const struct column *parent;
    const record_field *field;
    uint64_t index;
} column;

static bool needs_quotes(const line *out, uint64_t character) {
    return character == (uint64_t)out->separator || character == '"' || character < ' ';
}

static void write_byte(const line *out, uint64_t byte) {
    if (byte == '"')
        putc('"', out->file);
    putc((int)byte, out->file);
}

static void write_utf8(const line *out, uint64_t character) {
    if (character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
        character = 0xfffd;
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    write_byte(out, (more ? 0xff80 >> more & 0xff : 0) | character >> 6 * more);
    while (more--)
        write_byte(out, 0x80 | (character >> 6 * more & 0x3f));
}

static uint64_t key_at(const record_field *field, const char *element, uint64_t index) {
    size_t bytes = rankd_dtype_bytes(field->dtype);
    uint64_t key = 0;
    memcpy(&key, element + index * bytes, bytes);
    return field->big_endian ? __builtin_bswap64(key) >> (64 - 8 * bytes) : key;
}

static void write_string(const line *out, const record_field *field, const char *element) {
    uint64_t length = field->bytes / rankd_dtype_bytes(field->dtype);
    while (length && !key_at(field, element, length - 1))
        length--;
    bool quoted = !length;
    for (uint64_t i = 0; i < length; i++)
        quoted |= needs_quotes(out, key_at(field, element, i));
    fputs(quoted ? "\"" : "", out->file);
    for (uint64_t i = 0; i < length; i++)
        (field->kind == KIND_UNICODE ? write_utf8 : write_byte)(out, key_at(field, element, i));
    fputs(quoted ? "\"" : "", out->file);
}

static void write_number(const line *out, const record_field *field, uint64_t key) {
    char digits[NUMBER_TEXT_BYTES];
    if (field->kind == KIND_BOOL)
        fputs(key ? "True" : "False", out->file);
    else if (record_is_time(field) && (int64_t)key == INT64_MIN)
        fputs("NaT", out->file);
    else
        fwrite(digits, 1, number_format(field->dtype, &key, digits), out->file);
}

static void write_value(const line *out, const record_field *field, const char *element) {
    if (field->kind == KIND_BYTES || field->kind == KIND_UNICODE) {
        write_string(out, field, element);
    } else if (field->dtype) {
        write_number(out, field, key_at(field, element, 0));
    } else {
        fputs("0x", out->file);
        for (uint64_t i = 0; i < field->bytes; i++)
            fprintf(out->file, "%02x", (unsigned char)element[i]);
    }
}

/* Such as at[2].x. */
static void write_path(const line *out, const column *at) {
    if (at->parent) {
        write_path(out, at->parent);
        putc('.', out->file);
    }
    for (size_t i = 0; i < at->field->name.size; i++)
        write_byte(out, (unsigned char)at->field->name.at[i]);
    if (at->field->count > 1)
        fprintf(out->file, "[%" PRIu64 "]", at->index);
}

static void write_name(const line *out, const column *at) {
    bool quoted = false;
    for (const column *part = at; part; part = part->parent)
        for (size_t i = 0; i < part->field->name.size; i++)
            quoted |= needs_quotes(out, (unsigned char)part->field->name.at[i]);
    fputs(quoted ? "\"" : "", out->file);
    write_path(out, at);
    fputs(quoted ? "\"" : "", out->file);
}

static void write_members(line *out, const record_field *parent, const column *within,
                          uint64_t start) {
    RECORD_FOR_EACH (field, parent) {
        for (column at = {within, field, 0}; at.index < field->count; at.index++) {
            uint64_t offset = start + field->offset + at.index * field->bytes;
            if (field->kind == KIND_STRUCT) {
                write_members(out, field, &at, offset);
                continue;
            }
            if (out->has_begun)
                putc(out->separator, out->file);
            out->has_begun = true;
            if (out->record)
                write_value(out, field, out->record + offset);
            else
                write_name(out, &at);
        }
    }
}

void record_write(FILE *file, const record_type *type, const void *record, char separator) {
    write_members(&(line){file, separator, false, record}, type->fields, NULL, 0);
    putc('\n', file);
}

void record_write_names(FILE *file, const record_type *type, char separator) {
    record_write(file, type, NULL, separator);
}
