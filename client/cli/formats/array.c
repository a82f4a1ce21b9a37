/* The sizes of an N-dimensional array. */
#include "client/cli/formats/array.h"

#include "proto/size.h"

uint64_t array_rows(const array *a) {
    uint64_t rows = 1;
    for (unsigned axis = 0; axis + 1 < a->axes; axis++)
        rows = rk_mul(rows, a->dims[axis]);
    return rows;
}

uint64_t array_length(const array *a) {
    return a->axes ? a->dims[a->axes - 1] : 1;
}

uint64_t array_count(const array *a) {
    return rk_mul(array_rows(a), array_length(a));
}

uint64_t array_bytes(const array *a) {
    return rk_mul(array_count(a), rankd_dtype_bytes(a->dtype));
}

void *array_at(const array *a, uint64_t position) {
    return (char *)a->data + position * rankd_dtype_bytes(a->dtype);
}

array array_like(const array *a, rankd_dtype dtype, uint64_t length) {
    array like = *a;
    like.dtype = dtype;
    like.data = NULL;
    if (!like.axes && length != 1)
        like.axes = 1;
    if (like.axes)
        like.dims[like.axes - 1] = length;
    return like;
}
