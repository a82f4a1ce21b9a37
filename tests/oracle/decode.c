/* Keys as the numbers that they stand for. */
#include "tests/oracle/decode.h"

#include <stdlib.h>
#include <string.h>

static double decode_f16(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double magnitude = fraction * 0x1p-24;
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent)
        magnitude = (1024 + fraction) * 0x1p-25 * (1 << exponent);
    return bits >> 15 ? -magnitude : magnitude;
}

static double decode_bf16(uint16_t bits) {
    uint32_t widened = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &widened, sizeof value);
    return value;
}

oracle_number oracle_decode(const void *keys, rankd_dtype dtype, uint64_t index) {
#define KEY(type) (((const type *)keys)[index])
    switch (dtype) {
    case RANKD_U8:
        return (oracle_number){KEY(uint8_t), 0};
    case RANKD_I8:
        return (oracle_number){KEY(int8_t), 0};
    case RANKD_U16:
        return (oracle_number){KEY(uint16_t), 0};
    case RANKD_I16:
        return (oracle_number){KEY(int16_t), 0};
    case RANKD_U32:
        return (oracle_number){KEY(uint32_t), 0};
    case RANKD_I32:
        return (oracle_number){KEY(int32_t), 0};
    case RANKD_U64:
        return (oracle_number){(double)(KEY(uint64_t) >> 32), (uint32_t)KEY(uint64_t)};
    case RANKD_I64:
        return (oracle_number){(double)(KEY(int64_t) >> 32), (uint32_t)KEY(int64_t)};
    case RANKD_F16:
        return (oracle_number){decode_f16(KEY(uint16_t)), 0};
    case RANKD_BF16:
        return (oracle_number){decode_bf16(KEY(uint16_t)), 0};
    case RANKD_F32:
        return (oracle_number){KEY(float), 0};
    case RANKD_F64:
        return (oracle_number){KEY(double), 0};
    case RANKD_DTYPE_UNSET:
        break;
    }
#undef KEY
    abort();
}
