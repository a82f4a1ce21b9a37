/* Seeded keys of every type, from ordinary to adversarial, for tests and benchmarks. */
#ifndef RK_KEYGEN_H
#define RK_KEYGEN_H

#include <rankd_types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum keygen_kind {
    KEYGEN_NORMAL,      /* floats: normal with sigma 3; integers: uniform */
    KEYGEN_RANDOM_BITS, /* for floats, NaNs and subnormals among them */
    KEYGEN_SPECIALS,    /* both zeros, infinities, NaNs of both signs, and the type's extremes */
    KEYGEN_ALL_EQUAL,
    KEYGEN_SIXTEEN_VALUES,
    KEYGEN_ASCENDING,
    KEYGEN_DESCENDING,
    KEYGEN_NARROW_RANGE,
    KEYGEN_PERIODIC,
    KEYGEN_MOSTLY_LOWEST, /* -inf or the least integer, but for one key in a thousand */
    KEYGEN_ZIPF,
    KEYGEN_KIND_COUNT,
    /* Columns as tables have them, for types of 32 bits or more. */
    KEYGEN_PRICES,        /* log-normal about 20, in whole cents */
    KEYGEN_TIMESTAMPS,    /* the microseconds of one day, in any order */
    KEYGEN_DATES,         /* 4,000 days */
    KEYGEN_POPULAR_IDS,   /* up to 2^24, where id n comes up about as often as 1 / n */
    KEYGEN_HASHED_IDS,    /* the same, but spread over the whole type */
    KEYGEN_NEARLY_SORTED, /* rising, but each is late by up to 100 places, and 1% are anywhere */
    KEYGEN_COLUMNS_END,
} keygen_kind;

const char *keygen_name(keygen_kind kind);

void keygen_fill(void *keys, rankd_dtype dtype, uint64_t count, keygen_kind kind, uint64_t seed);

/* Writes only keys [first, end) of that array, so that threads can share it. */
void keygen_fill_part(void *keys, rankd_dtype dtype, uint64_t count, keygen_kind kind,
                      uint64_t seed, uint64_t first, uint64_t end);

/* Sets one key to `value`, rounded towards zero. An integer type must be able to hold it. */
void keygen_set(void *keys, rankd_dtype dtype, uint64_t index, double value);

/* Advances `state` and returns 64 random bits. */
uint64_t keygen_next(uint64_t *state);

#ifdef __cplusplus
}
#endif
#endif
