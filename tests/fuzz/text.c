/* Fuzzes text files; the first byte chooses the type. What is accepted must print as text that is
 * read and printed again without a change. */
#include "client/cli/formats/text.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

/* Returns the numbers as rankctl prints them, or NULL if the text is refused. */
static char *reprint(span text, rankd_dtype *dtype) {
    text_summary summary;
    rankd_error error = {0};
    rankd_status status = text_scan(text, *dtype, &summary, &error);
    char *printed = NULL;
    if (!status) {
        array keys = summary.shape;
        assert(array_count(&keys) <= text.size && (!*dtype || keys.dtype == *dtype));
        *dtype = keys.dtype;
        keys.data = malloc(array_bytes(&keys));
        status = text_parse(text, &keys, &error);
        if (!status) {
            FILE *file = open_memstream(&printed, &(size_t){0});
            text_write(file, &keys, ' ');
            fclose(file);
        }
        free(keys.data);
    }
    if (status)
        fuzz_check_refusal(status, &error);
    return printed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    rankd_dtype dtype = (rankd_dtype)(data[0] % (RANKD_F64 + 1));
    char *first = reprint((span){(const char *)data + 1, size - 1}, &dtype);
    if (!first)
        return 0;
    char *second = reprint(span_of(first), &dtype);
    assert(second && strcmp(first, second) == 0);
    free(first);
    free(second);
    return 0;
}
