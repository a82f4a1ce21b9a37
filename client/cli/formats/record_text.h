/* Records as lines of text, with a column for each number and each string. */
#ifndef RK_CLI_RECORD_TEXT_H
#define RK_CLI_RECORD_TEXT_H

#include "client/cli/formats/record.h"

#include <stdio.h>

/* Each writes one line, quoted as in CSV. Failures show in ferror(). */
void record_write_names(FILE *file, const record_type *type, char separator);
void record_write(FILE *file, const record_type *type, const void *record, char separator);

#endif
