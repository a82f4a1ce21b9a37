/* A table of integers as a caller gives it, in the form that both engines' samplers read. */
#ifndef RK_GIVEN_INTEGERS_H
#define RK_GIVEN_INTEGERS_H

#include "kernels/drafts.h"

#include <rankd_types.h>

static inline rk_integers rk_integers_of(const rankd_integers *table) {
    return (rk_integers){table->values, table->stride, (rk_u32)table->width,
                         table->dtype == RANKD_I32 ? 4 : 8};
}

#endif
