/* The one list of the shapes and data that sort, top-k and their peers are timed on. */
#ifndef RK_BENCH_CASES_H
#define RK_BENCH_CASES_H

#include "tests/oracle/keygen.h"

typedef enum bench_table {
    TABLE_SORT,
    TABLE_TOPK,
    TABLE_SAMPLE,
    TABLE_ATTENTION, /* top-k with 32-bit indices, which are its only output if it is unsorted */
    TABLE_RANDOM,    /* top-k on seeded random shapes, against its floor */
    TABLE_FRESH,     /* attention's top-k on many inputs, for the slowest of them */
    TABLE_COUNT,
} bench_table;

/* Up to this k, rankd's default mode is also compared with the peers' unsorted modes. */
enum { SMALL_K = 100 };

typedef struct bench_shape {
    rankd_dtype dtype;
    uint32_t rows;
    uint64_t length;
    uint64_t shortest, giant; /* for ragged rows, as in lay_out_rows(); or else 0 */
    uint64_t k;               /* top-k */
    uint32_t also;            /* a bit for each keygen_kind to run beside the normal one */
    bool indices, values;     /* sort: whether to return indices, and 32-bit values */
    bool unsorted;            /* top-k: the weakest mode, in place of the default */
    bool padded;              /* attention: each row has a length of its own, up to `length` */
} bench_shape;

typedef struct real_logits {
    float *keys;
    uint64_t rows, vocabulary;
} real_logits;

typedef struct bench_case {
    bench_table table;
    bench_shape shape;
    keygen_kind kind;
    const real_logits *logits; /* in place of generated keys, or NULL */
    char name[96];             /* of the shape */
    const char *data;
} bench_case;

/* The tables' names in the option --table, and in the records. */
extern const char *const table_options[TABLE_COUNT], *const table_names[TABLE_COUNT];

typedef void case_visitor(const bench_case *each, void *context);

/* `logits` may be NULL. `quick` keeps a few shapes of each table, on ordinary data. */
void visit_cases(const real_logits *logits, bool quick, case_visitor *visit, void *context);

#endif
