/* The names of key types and engines, and the key types' sizes. */
#include "proto/size.h"

#include <rankd_types.h>

static const struct {
    const char *name;
    size_t bytes;
} dtypes[] = {
#define X(name, code, spelling, bytes) [code] = {spelling, bytes},
    RANKD_DTYPE_TABLE(X)
#undef X
};

const char *rankd_dtype_name(rankd_dtype dtype) {
    return (size_t)dtype < RK_COUNT(dtypes) ? dtypes[dtype].name : NULL;
}

size_t rankd_dtype_bytes(rankd_dtype dtype) {
    return (size_t)dtype < RK_COUNT(dtypes) ? dtypes[dtype].bytes : 0;
}

const char *rankd_engine_name(rankd_engine engine) {
    static const char *const names[] = {"auto", "cuda", "cpu"};
    return (size_t)engine < RK_COUNT(names) ? names[engine] : NULL;
}
