/* The key order of each key type. */
#ifndef RK_KEY_TYPE_H
#define RK_KEY_TYPE_H

#include "kernels/key_order.h"

#include <rankd_types.h>

/* Ranks rise with the keys, or fall with them if `reversed`. */
static inline rk_key_order rk_key_order_of(rankd_dtype dtype, bool reversed) {
    rk_u64 sign = (rk_u64)1 << (8 * rankd_dtype_bytes(dtype) - 1);
    rk_key_order order = {0, 0};
    switch (dtype) {
    case RANKD_I8:
    case RANKD_I16:
    case RANKD_I32:
    case RANKD_I64:
        order.flip = sign;
        break;
    case RANKD_F16:
        order.infinity = 0x7c00;
        break;
    case RANKD_BF16:
        order.infinity = 0x7f80;
        break;
    case RANKD_F32:
        order.infinity = 0x7f800000;
        break;
    case RANKD_F64:
        order.infinity = 0x7ff0000000000000;
        break;
    default:
        break;
    }
    if (reversed)
        order.flip ^= sign | (sign - 1);
    return order;
}

#endif
