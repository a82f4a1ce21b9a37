/* Seeded random sort and top-k requests. A test draws a random recipe, and then sets the fields
 * that it is about. */
#ifndef RK_CONFORMANCE_RECIPE_H
#define RK_CONFORMANCE_RECIPE_H

#include "tests/conformance/job.h"
#include "tests/oracle/keygen.h"

typedef enum layout {
    LAYOUT_ARRAY,
    LAYOUT_ROWS,
    LAYOUT_STRIDED_ROWS,
    LAYOUT_SEGMENTS,      /* of up to `length`, some empty, with keys left over at both ends */
    LAYOUT_TINY_AND_HUGE, /* one segment of `length` among others of up to 4 */
    LAYOUT_COUNT,
} layout;

enum { OUT_KEYS = 1, OUT_INDICES = 2, OUT_VALUES = 4, OUT_COUNTS = 8 };
enum { WITH_STARTS = 1, WITH_LENGTHS = 2, WITH_SHIFTS = 4, WITH_PAGES = 8, WITH_PAGE_ROWS = 16 };
enum { PADDING_MIXES = 32 };
enum { DTYPE_COUNT = 12, REQUIREMENT_COUNT = 15 };

typedef struct recipe {
    rk_opcode code;
    uint64_t seed;
    layout layout;
    uint64_t rows, length;
    keygen_kind kind;
    rankd_dtype dtype, index_type;
    uint32_t value_bytes;
    unsigned outputs;
    bool larger_first;

    unsigned in_place; /* sort: a mix of OUT_KEYS and OUT_VALUES */

    uint64_t k; /* top-k: with `per_row_k`, the greatest */
    bool per_row_k;
    uint64_t spare_width;  /* beyond the most results that a row has */
    unsigned requirements; /* one of REQUIREMENT_COUNT; any other leaves the defaults */
    unsigned padding;      /* a mix of WITH_STARTS and the others, which segments ignore */

    const char *route; /* the only one to run, or NULL */
} recipe;

/* A number below 2^bits, with every bit length equally likely. */
uint64_t draw_scaled(uint64_t *random, unsigned bits);

/* Draws any recipe of up to about 2^bits keys. */
recipe recipe_draw(rk_opcode code, unsigned bits, uint64_t *random);

/* The same, but with the given rows. */
recipe recipe_draw_rows(rk_opcode code, uint64_t rows, uint64_t length, uint64_t *random);

/* These call trial_run(), trial_accepts() and trial_plan_hash() on the recipe's request. Only the
 * first generates its keys. */
void recipe_run(const recipe *plan);
bool recipe_is_accepted(const recipe *plan);
uint64_t recipe_plan_hash(const recipe *plan);

#endif
