/* Which format a file has, and writing an array in any of them. */
#include "client/cli/formats/format.h"

#include "client/cli/formats/foreign.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/text.h"
#include "client/cli/formats/text_line.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <ctype.h>
#include <inttypes.h>

typedef struct extension {
    const char *name;
    file_format format;
    char separator;
} extension;

static extension extension_of(const char *path) {
    static const extension known[] = {
        {".npy", FORMAT_NPY, ' '},  {".bin", FORMAT_RAW, ' '},  {".raw", FORMAT_RAW, ' '},
        {".txt", FORMAT_TEXT, ' '}, {".csv", FORMAT_TEXT, ','}, {".tsv", FORMAT_TEXT, '\t'},
    };
    const char *name = strrchr(path, '.');
    for (size_t i = 0; name && i < RK_COUNT(known); i++)
        if (strcasecmp(name, known[i].name) == 0)
            return known[i];
    return (extension){"", FORMAT_UNSET, ' '};
}

file_format format_of_path(const char *path) {
    return extension_of(path).format;
}

char format_separator(const char *path) {
    return extension_of(path).separator;
}

bool format_is_table(const char *path) {
    return format_separator(path) != ' ';
}

rankd_status format_check_output_name(const char *path, rankd_error *error) {
    const char *name = strrchr(path, '.');
    const foreign_format *foreign = name ? foreign_format_of_extension(name) : NULL;
    if (!foreign)
        return RANKD_OK;
    return rk_invalid(
        error,
        "the name of %s says that it is %s, which rankctl cannot write; name it .npy, "
        ".txt, .csv or .bin, or give --output-format",
        path, foreign->name);
}

/* Lines of numbers with a few control characters among them, such as colour codes, are damaged
 * text. Reading them as raw keys would give nonsense without an error. */
static bool looks_like_text(span head) {
    enum { SAMPLE_BYTES = 4096 };
    if (text_plausible(head))
        return true;
    size_t size = rk_min(head.size, SAMPLE_BYTES), numeric = 0, binary = 0, line_ends = 0;
    for (size_t i = 0; i < size; i++) {
        numeric += span_set_has(SPAN_DIGITS "+-.eE \r\n", head.at[i]);
        binary +=
            !isprint((unsigned char)head.at[i]) && !span_set_has("\t\r\n\x1a\x1b", head.at[i]);
        line_ends +=
            i && span_set_has("\r\n", head.at[i]) && isdigit((unsigned char)head.at[i - 1]);
    }
    bool has_colours = memmem(head.at, size, "\x1b[", 2) != NULL;
    return (has_colours && !binary) || (line_ends && numeric >= size - size / 4);
}

rankd_status format_detect(const char *path, span head, file_format *format, rankd_error *error) {
    extension named = extension_of(path);
    span rest = head;
    *format = span_accept(&rest, NPY_MAGIC) ? FORMAT_NPY : named.format;
    if (rest.size < head.size || strcmp(named.name, ".raw") == 0)
        return RANKD_OK;
    const foreign_format *foreign = foreign_format_of_content(head);
    /* A header such as PARENT begins like a signature, but a whole file of plain text is text. */
    if (foreign && !text_plausible(head))
        return rk_invalid(
            error, "it is %s; %s (if it really is raw keys, name it .raw or give --format raw)",
            foreign->name, foreign->advice);
    if (!*format)
        *format = looks_like_text(head) ? FORMAT_TEXT : FORMAT_RAW;
    return RANKD_OK;
}

rankd_status format_raw_shape(uint64_t file_bytes, rankd_dtype dtype, array *shape,
                              rankd_error *error) {
    if (!dtype)
        return rk_invalid(
            error, "it is binary, in no format that rankctl knows; if it holds nothing but raw "
                   "keys, give their type, such as --dtype f32");
    size_t key_bytes = rankd_dtype_bytes(dtype);
    if (file_bytes % key_bytes)
        return rk_invalid(error,
                          "it has %" PRIu64 " bytes, not a multiple of the %zu of one %s; check "
                          "--dtype, and that the file is whole",
                          file_bytes, key_bytes, rankd_dtype_name(dtype));
    *shape = array_vector(dtype, file_bytes / key_bytes);
    return RANKD_OK;
}

void format_write(FILE *file, file_format format, const char *path, piece next) {
    if (format == FORMAT_NPY && !next.first)
        npy_write_header(file, next.shape);
    if (format == FORMAT_TEXT)
        text_write(file, next, extension_of(path).separator);
    else
        fwrite(next.data, 1, piece_bytes(next), file);
}
