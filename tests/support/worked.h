/* One small request of each companion, with its answer. */
#ifndef RK_TEST_WORKED_H
#define RK_TEST_WORKED_H

#include "proto/ops/operation.h"

typedef struct worked_example {
    rk_args args; /* each output points at what it must become */
    uint64_t counts[RK_PARTS];
} worked_example;

extern const worked_example worked_examples[RK_OP_COUNT];

#endif
