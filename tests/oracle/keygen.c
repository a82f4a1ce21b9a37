/* Seeded keys of every type, from ordinary to adversarial. */
#include "tests/oracle/keygen.h"

#include <math.h>
#include <string.h>

enum { PERIOD = 1024, NARROW_VALUES = 1024, ZIPF_BITS = 20, ID_BITS = 24 };
static const uint64_t STATE_STEP = 0x9e3779b97f4a7c15;

typedef struct format {
    size_t bytes;
    uint64_t sign;     /* its top bit, or 0 if it is unsigned */
    uint64_t ones;     /* all its bits */
    int fraction_bits; /* 0 for integers */
    uint64_t infinity;
    uint64_t last; /* its finite values, in rising order, are numbered from 0 to this */
} format;

static format format_of(rankd_dtype dtype) {
    static const int fraction_bits[] = {
        [RANKD_F16] = 10, [RANKD_BF16] = 7, [RANKD_F32] = 23, [RANKD_F64] = 52};
    format type = {.bytes = rankd_dtype_bytes(dtype), .fraction_bits = fraction_bits[dtype]};
    type.last = type.ones = UINT64_MAX >> (64 - 8 * type.bytes);
    if (dtype != RANKD_U8 && dtype != RANKD_U16 && dtype != RANKD_U32 && dtype != RANKD_U64)
        type.sign = type.ones / 2 + 1;
    if (type.fraction_bits) {
        type.infinity = (type.sign - 1) >> type.fraction_bits << type.fraction_bits;
        type.last = 2 * (type.infinity - 1);
    }
    return type;
}

static uint64_t nth_finite(const format *type, uint64_t n) {
    if (!type->fraction_bits)
        return n ^ type->sign;
    uint64_t zero = type->last / 2;
    return n < zero ? type->sign | (zero - n) : n - zero;
}

static uint64_t encode(const format *type, double value) {
    if (!type->fraction_bits)
        return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type->bytes == sizeof value)
        return bits;
    uint64_t sign = signbit(value) ? type->sign : 0;
    if (!isfinite(value))
        return sign | type->infinity | (isnan(value) ? 1 : 0);
    int bias = (int)(type->infinity >> type->fraction_bits) / 2;
    if ((int)(bits >> 52 & 2047) - 1023 + bias <= 0)
        return sign | (uint64_t)ldexp(fabs(value), bias - 1 + type->fraction_bits);
    uint64_t rebased = (bits & INT64_MAX) - ((uint64_t)(1023 - bias) << 52);
    uint64_t magnitude = rebased >> (52 - type->fraction_bits);
    return sign | (magnitude < type->infinity ? magnitude : type->infinity - 1);
}

static void store(void *keys, size_t bytes, uint64_t index, uint64_t bits) {
    if (bytes == 1)
        ((uint8_t *)keys)[index] = (uint8_t)bits;
    else if (bytes == 2)
        ((uint16_t *)keys)[index] = (uint16_t)bits;
    else if (bytes == 4)
        ((uint32_t *)keys)[index] = (uint32_t)bits;
    else
        ((uint64_t *)keys)[index] = bits;
}

/* SplitMix64. */
uint64_t keygen_next(uint64_t *state) {
    uint64_t bits = *state += STATE_STEP;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Box and Muller's transform, in single precision where that leaves the tails intact. */
static double normal(uint64_t bits, double sigma) {
    float uniform = (float)((uint32_t)bits + 0.5) * 0x1p-32F;
    float angle = (float)(uint32_t)(bits >> 32) * (float)(2 * M_PI * 0x1p-32);
    return sigma * sqrt(-2.0 * logf(uniform)) * cosf(angle);
}

/* The same `label` always gives the same key. */
static uint64_t ordinary(const format *type, uint64_t label) {
    uint64_t bits = keygen_next(&label);
    return type->fraction_bits ? encode(type, normal(bits, 3)) : bits;
}

static uint64_t special(const format *type, uint64_t bits) {
    uint64_t top = type->ones / 2 + 1, infinity = type->infinity;
    uint64_t payload = (bits >> 9) & (top - 1 - infinity);
    uint64_t floats[] = {
        0, 0, 1, infinity - 1, infinity, infinity + 1, top - 1, infinity | payload};
    uint64_t integers[] = {0, 0, 1, 2, top / 2, top - 2, top - 1, top - 1};
    return (type->fraction_bits ? floats : integers)[bits & 7] | (bits & 8 ? top : 0);
}

/* Each power of two is as likely as the next, so label n comes up about as often as 1 / n. */
static uint64_t zipf_label(uint64_t bits, unsigned label_bits) {
    uint64_t power = (uint64_t)1 << (uint32_t)bits % label_bits;
    return power | (bits >> 32 & (power - 1));
}

/* Spreads `count` keys over all the finite values, so that they are distinct if they can be. */
static uint64_t rising(const format *type, uint64_t index, uint64_t count) {
    if (count <= type->last)
        return nth_finite(type, index * (type->last / count));
    return nth_finite(type, index / (count / (type->last + 1) + 1));
}

static uint64_t column_key(const format *type, keygen_kind kind, uint64_t bits, uint64_t index,
                           uint64_t count) {
    const uint64_t day_us = 86400000000, today_us = type->bytes == 8 ? 20000 * day_us : 0;
    switch (kind) {
    case KEYGEN_PRICES:
        return encode(type,
                      round(100 * exp(3 + normal(bits, 1))) / (type->fraction_bits ? 100 : 1));
    case KEYGEN_TIMESTAMPS:
        return encode(type, (double)(today_us + bits % day_us));
    case KEYGEN_DATES:
        return encode(type, (double)(16000 + bits % 4000));
    case KEYGEN_POPULAR_IDS:
        return encode(type, (double)zipf_label(bits, ID_BITS));
    case KEYGEN_HASHED_IDS:
        return ordinary(type, zipf_label(bits, ID_BITS));
    default:
        return encode(type, (double)(today_us + (bits % 100 ? 8 * index + (bits >> 32) % 800
                                                            : (bits >> 8) % (8 * count))));
    }
}

void keygen_fill(void *keys, rankd_dtype dtype, uint64_t count, keygen_kind kind, uint64_t seed) {
    keygen_fill_part(keys, dtype, count, kind, seed, 0, count);
}

void keygen_fill_part(void *keys, rankd_dtype dtype, uint64_t count, keygen_kind kind,
                      uint64_t seed, uint64_t first, uint64_t end) {
    const format type = format_of(dtype);
    const uint64_t salt = keygen_next(&seed);
    const uint64_t lowest = type.fraction_bits ? type.sign | type.infinity : type.sign;
    const uint64_t narrow_base = encode(&type, 100);
    const uint64_t narrow_mask = type.bytes > 2 ? NARROW_VALUES - 1 : 7;
    uint64_t state = salt + first * STATE_STEP;
    for (uint64_t i = first; i < end; i++) {
        uint64_t bits = keygen_next(&state);
        switch (kind) {
        case KEYGEN_NORMAL:
            bits = ordinary(&type, bits);
            break;
        case KEYGEN_SPECIALS:
            bits = special(&type, bits);
            break;
        case KEYGEN_ALL_EQUAL:
            bits = ordinary(&type, salt);
            break;
        case KEYGEN_SIXTEEN_VALUES:
            bits = ordinary(&type, salt + bits % 16);
            break;
        case KEYGEN_ASCENDING:
            bits = rising(&type, i, count);
            break;
        case KEYGEN_DESCENDING:
            bits = rising(&type, count - 1 - i, count);
            break;
        case KEYGEN_NARROW_RANGE:
            bits = narrow_base + (bits & narrow_mask);
            break;
        case KEYGEN_PERIODIC:
            bits = ordinary(&type, salt + i % PERIOD);
            break;
        case KEYGEN_MOSTLY_LOWEST:
            bits = bits % 1000 ? lowest : ordinary(&type, bits);
            break;
        case KEYGEN_ZIPF:
            bits = ordinary(&type, salt + zipf_label(bits, ZIPF_BITS));
            break;
        case KEYGEN_RANDOM_BITS:
            break;
        default:
            bits = column_key(&type, kind, bits, i, count);
        }
        store(keys, type.bytes, i, bits);
    }
}

void keygen_set(void *keys, rankd_dtype dtype, uint64_t index, double value) {
    const format type = format_of(dtype);
    store(keys, type.bytes, index, encode(&type, value));
}

const char *keygen_name(keygen_kind kind) {
    static const char *const names[KEYGEN_COLUMNS_END] = {
        [KEYGEN_NORMAL] = "normal",
        [KEYGEN_RANDOM_BITS] = "random bits",
        [KEYGEN_SPECIALS] = "specials",
        [KEYGEN_ALL_EQUAL] = "all equal",
        [KEYGEN_SIXTEEN_VALUES] = "16 values",
        [KEYGEN_ASCENDING] = "ascending",
        [KEYGEN_DESCENDING] = "descending",
        [KEYGEN_NARROW_RANGE] = "narrow range",
        [KEYGEN_PERIODIC] = "periodic",
        [KEYGEN_MOSTLY_LOWEST] = "mostly lowest",
        [KEYGEN_ZIPF] = "zipf",
        [KEYGEN_PRICES] = "prices",
        [KEYGEN_TIMESTAMPS] = "timestamps",
        [KEYGEN_DATES] = "dates",
        [KEYGEN_POPULAR_IDS] = "popular ids",
        [KEYGEN_HASHED_IDS] = "hashed ids",
        [KEYGEN_NEARLY_SORTED] = "nearly sorted",
    };
    return names[kind];
}
