/* Which format a file has, and writing an array in any of them. */
#ifndef RK_CLI_FORMAT_H
#define RK_CLI_FORMAT_H

#include "client/cli/formats/array.h"
#include "client/cli/formats/span.h"

#include <stdio.h>

typedef enum file_format {
    FORMAT_UNSET,
    FORMAT_NPY,
    FORMAT_RAW,
    FORMAT_TEXT,
    /* Only --format gives these. Each is text that is read as rows, and not as an array. */
    FORMAT_CSV,
    FORMAT_TSV,
    FORMAT_LINES,
} file_format;

static inline bool format_has_rows(file_format format) {
    return format >= FORMAT_CSV;
}

/* What the extension says, or FORMAT_UNSET. */
file_format format_of_path(const char *path);

/* A comma for .csv, a tab for .tsv, and otherwise a space. */
char format_separator(const char *path);

/* Whether the extension is .csv or .tsv. */
bool format_is_table(const char *path);

/* Refuses a name such as out.parquet, which promises a format that rankctl cannot write. */
rankd_status format_check_output_name(const char *path, rankd_error *error);

/* Decides from an input's name and its first bytes. Refuses a format that rankctl knows but cannot
 * read, unless the name ends in .raw. */
rankd_status format_detect(const char *path, span head, file_format *format, rankd_error *error);

/* The shape of a raw file. */
rankd_status format_raw_shape(uint64_t file_bytes, rankd_dtype dtype, array *shape,
                              rankd_error *error);

/* Writes an array's next piece. `path` only chooses what separates the columns of text. Failures
 * show in ferror(). */
void format_write(FILE *file, file_format format, const char *path, piece next);

#endif
