/* Fuzzes .npy files. What is accepted must be readable, and the same once written and read again.
 */
#include "client/cli/formats/npy.h"
#include "client/cli/formats/format.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static void check_round_trip(const array *keys) {
    char *bytes;
    size_t size;
    FILE *file = open_memstream(&bytes, &size);
    format_write(file, FORMAT_NPY, "-", piece_of_all(keys));
    fclose(file);
    npy_header again;
    assert(!npy_parse((span){bytes, size}, size, keys->dtype, &again, NULL));
    assert(again.shape.axes == keys->axes && !again.big_endian && !again.fortran_order);
    assert(memcmp(again.shape.dims, keys->dims, keys->axes * sizeof *keys->dims) == 0);
    assert(memcmp(bytes + again.data_offset, keys->data, array_bytes(keys)) == 0);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    span file = {(const char *)data, size};
    rankd_error error = {0};
    rankd_status status = format_detect("-", file, false, &(file_format){0}, &error);
    npy_header header;
    if (!status)
        status = npy_parse(file, size, RANKD_DTYPE_UNSET, &header, &error);
    if (status) {
        fuzz_check_refusal(status, &error);
        return 0;
    }
    array keys = header.shape;
    assert(header.data_offset <= size && array_bytes(&keys) == size - header.data_offset);
    keys.data = malloc(array_bytes(&keys));
    piece stored = {&keys, 0, array_count(&keys), (void *)(data + header.data_offset)};
    if (!header.fortran_order)
        memcpy(keys.data, stored.data, array_bytes(&keys));
    while (header.fortran_order && stored.count)
        npy_from_fortran(piece_of_all(&keys), piece_take(&stored, 7));
    if (header.big_endian)
        npy_swap_bytes(piece_of_all(&keys));
    check_round_trip(&keys);
    free(keys.data);
    return 0;
}
